"""A user's guards and filters, through `Agent`, with a scripted model."""

import re

import pytest

from pentabus import Agent, AsyncClient, Context, tool
from pentabus.agents.tools.builtin.waiting import wait_for_event
from pentabus.strategy import Call, Escalate, Reply, Retry
from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import solve, texts

CARD = "4111 1111 1111 1111"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def run(tmp_path, redis_url, paid):
    @tool
    def refund(eur: int, card: str = "") -> str:
        """Pay money back."""
        paid.append((eur, card) if card else eur)
        return "paid"

    @tool(read_only=True)
    def order() -> dict:
        """Look the order up."""
        return {"eur": 500, "card": CARD}

    def run(replies, goal="Refund", job=None, tools=(), **options):
        with ScriptedModel(replies) as model:
            agent = Agent([refund, order, *tools], model=model, settings_path=tmp_path, **options)
            agent.settings.redis.url, agent.settings.redis.namespace = redis_url, tmp_path.name
            events = list(agent.stream(goal, **(job or {})))
        return events[-1].data, events, model.requests

    return run


def small_refunds(context, move):
    if isinstance(move, Call) and move.tool == "refund" and move.arguments["eur"] > 100:
        return Retry("A manager must do that.")
    return None


def mask_cards(context, text):
    return re.sub(r"\d{4}( \d{4}){3}", "[card]", text)


def refunding(eur):
    return Calls(("refund", {"eur": eur}))


LOOK = {"id": "o", "action": "order"}
PAY = {"id": "p", "action": "refund", "input": {"eur": "${{ o.eur }}"}}
EACH = PAY | {"for_each": [500], "input": {"eur": "${{ item }}"}}
BY_STRATEGY = [
    ("plan", [refunding(500), "No."]),
    ("plan", [Calls(("plan", {"nodes": [LOOK, PAY]})), "No."]),
    ("plan", [[EACH], "No."]),
    ("react", [refunding("500"), "No."]),
    ("hybrid", [refunding(500), "No."]),
    ("single", [refunding(500), "No."]),
    ("code", ["```python\nrefund(order()['eur'])\n```", "```python\n'No.'\n```"]),
]


@pytest.mark.parametrize(("strategy", "replies"), BY_STRATEGY)
def test_a_guard_sees_each_call_resolved_and_the_model_is_told(run, paid, strategy, replies):
    result, events, requests = run(replies, strategy=strategy, guards=[small_refunds])
    assert (result["output"], paid) == ("No.", [])
    assert "A manager must do that." in requests[1].text
    assert texts(events, "guard.refused") == ["A manager must do that."]


@pytest.mark.parametrize(("strategy", "replies"), BY_STRATEGY)
def test_a_guard_can_stop_the_job(run, paid, strategy, replies):
    async def no_refunds(context, move):
        return Escalate("No refunds today.") if move.tool == "refund" else None

    result, _, _ = run(replies[:1], strategy=strategy, guards=[no_refunds])
    assert (result["status"], result["error"], paid) == ("escalated", "No refunds today.", [])


def test_a_guard_sees_each_move_once_and_can_ask_the_model(run, paid):
    class Watcher:
        def __init__(self):
            self.seen = []

        async def __call__(self, context, move):
            self.seen.append((move, len(context.calls), await context.ask("Fine?")))

    watcher = Watcher()
    result, _, _ = run([refunding(5), "a", refunding(5), "b", "Paid.", "c"], guards=[watcher])
    call = Call("refund", {"eur": 5})
    assert watcher.seen == [(call, 0, "a"), (call, 1, "b"), (Reply("Paid."), 2, "c")]
    assert (result["output"], paid) == ("Paid.", [5, 5])


def no_cards(context, move):
    if isinstance(move, Reply) and CARD in str(move.output):
        return Retry("Leave the card out.")
    return None


@pytest.mark.parametrize(
    ("strategy", "replies"),
    [
        ("plan", [CARD, "Sorry."]),
        ("plan", [[LOOK], "Sorry."]),
        ("direct", [CARD, "Sorry."]),
        ("code", ["```python\norder()\n```", "```python\n'Sorry.'\n```"]),
    ],
)
def test_a_reply_that_a_guard_refuses_never_reaches_the_user(run, strategy, replies):
    result, events, requests = run(replies, strategy=strategy, guards=[no_cards])
    assert (result["output"], "".join(texts(events, "text.delta"))) == ("Sorry.", "Sorry.")
    assert requests[1].last.endswith("Leave the card out.")


@pytest.mark.parametrize("broken", [lambda context, move: 1 / 0, lambda context, move: False])
def test_a_broken_guard_lets_nothing_through(run, paid, broken):
    result, _, _ = run([refunding(5)], guards=[broken])
    assert (result["status"], paid) == ("escalated", [])
    assert "the guard <lambda>" in result["error"]


def test_guards_hold_for_sub_agents(run, paid, tmp_path):
    @tool
    def pay(eur: int) -> None:
        """Pay."""
        paid.append(eur)

    def no_pay(context, move):
        return Escalate("Not even by a clerk.") if move.tool == "pay" else None

    clerk = Agent([pay], name="clerk", description="Pays", settings_path=tmp_path)
    replies = [Calls(("clerk", {"goal": "Pay"})), Calls(("pay", {"eur": 5}))]
    result, _, _ = run(replies, tools=[clerk], guards=[no_pay])
    assert (result["status"], result["error"], paid) == ("escalated", "Not even by a clerk.", [])


def test_a_written_plan_is_not_the_models_move(run, paid):
    run([], [LOOK, PAY], guards=[small_refunds])
    assert paid == [500]


def test_a_filter_changes_what_the_model_is_shown_and_nothing_else(run, paid, tmp_path):
    (tmp_path / "note.txt").write_text(CARD)
    pay = PAY | {"input": {"eur": 1, "card": "${{ o.card }}"}}
    ask = {"id": "a", "action": "ask", "input": {"prompt": "Is ${{ o.card }} valid?"}}
    replies = [Calls(("plan", {"nodes": [LOOK, pay, ask]})), "Yes."]
    replies += [Calls(("read_result", {"id": "o", "offset": 22})), "Paid.", {"verdict": "accept"}]
    job = {"inputs": {"card": CARD}, "judge": True}
    goal = f"Pay {CARD}, see note.txt"
    result, events, requests = run(replies, goal, job, tools=["*"], filters=[mask_cards])
    assert not any("1111" in request.text for request in requests)
    assert "[card]" in requests[-1].text and "mask_cards" in texts(events, "filter.applied")
    assert (paid, result["nodes"]["o"]["output"]["card"]) == ([(1, CARD)], CARD)


def test_a_filter_sees_each_text_once(run):
    seen = []
    replies = [Calls(("order", {})), refunding(1), refunding(2), "ok"]
    run(replies, filters=[lambda context, text: seen.append(text) or text])
    assert seen == ["Refund", f'{{"eur":500,"card":"{CARD}"}}', "paid", "paid"]


def test_a_filter_that_raises_stops_the_job(run):
    def no_cards(context, text):
        if CARD in text:
            raise ValueError("a card number")
        return text

    result, _, _ = run([Calls(("order", {}))], filters=[no_cards])
    assert result["status"] == "escalated" and "a card number" in result["error"]


OWN = """
from pentabus.strategy import Call, Reply, Retry

def decide(context, tools):
    return Reply(context.calls[-1].error) if context.calls else Call("echo")

def guard(context, move):
    return Retry("Hush.") if isinstance(move, Call) else None
"""


async def test_the_settings_name_guards_and_they_hold_for_a_custom_strategy(staffed, tmp_path):
    (tmp_path / "own_rules.py").write_text(OWN)
    with ScriptedModel() as model:
        client = await staffed(model, {"strategy": "own_rules.decide", "guards": "own_rules.guard"})
        assert (await solve(client))[0].output == "Hush."
    assert "own_rules.guard" in client.settings.code()


def within_100(context, move):
    if isinstance(move, Call) and move.tool == "refund":
        spent = sum(call.arguments["eur"] for call in context.calls if call.output == "paid")
        return Retry("That is too much.") if spent + move.arguments["eur"] > 100 else None
    return None


def refund_node(eur, **fields):
    return {"action": "refund", "input": {"eur": eur}, "on_failure": "continue", **fields}


@pytest.mark.parametrize(
    "move",
    [
        Calls(*(("refund", {"eur": eur}) for eur in (60, 70, 30))),
        Calls(("plan", {"nodes": [refund_node(60), refund_node(70), refund_node(30)]})),
        Calls(("plan", {"nodes": [refund_node("${{ item }}", for_each=[60, 70, 30])]})),
    ],
    ids=["calls", "a plan", "for_each"],
)
def test_a_guard_that_adds_up_sees_the_earlier_calls_of_the_same_turn(run, paid, move):
    run([move, "Done."], guards=[within_100])
    assert paid == [60, 30]


def test_a_guard_sees_calls_in_order_though_an_id_is_used_again(run, paid):
    seen = []

    def watching(context, move):
        seen.append([call.arguments["eur"] for call in context.calls if call.output == "paid"])

    first = Calls(("plan", {"nodes": [refund_node(1, id="pay")]}))
    again = Calls(("plan", {"nodes": [refund_node("${{ item }}", id="pay", for_each=[2, 3])]}))
    run([first, again, refunding(4), "Done."], guards=[watching])
    assert seen[-1] == paid == [1, 2, 3, 4]


def test_with_guards_a_wait_does_not_hold_up_the_call_that_ends_it(run):
    @tool
    async def export(ctx: Context) -> None:
        async with AsyncClient(settings=ctx.settings) as client:
            await client.job(ctx.attempt.assignment.job).signal("ready")

    move = Calls(("wait_for_event", {"name": "ready", "timeout": 20}), ("export", {}))
    _, events, _ = run([move, "Done."], guards=[small_refunds], tools=[wait_for_event, export])
    assert [event.type for event in events if event.action == "wait_for_event"][-1] == "node.done"

"""Plan, see, go on: turns of `plan` that follow one another, with a scripted model."""

import json

import pytest
from jsonschema import Draft202012Validator

from pentabus import tool
from pentabus.agents.planner.context.reply_schema import plan_schema
from pentabus.testing import ScriptedModel

ACCEPT = {"verdict": "accept"}


def call(name, id=None, /, **arguments):
    return {"name": name, "arguments": arguments} | ({"id": id} if id else {})


def calls(*listed):
    return {"thought": "Next.", "next": {"calls": list(listed)}}


def reply(answer):
    return {"thought": 'It is "known".', "next": {"reply": answer}}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def run(staffed, sent):
    @tool(read_only=True)
    def address(name: str) -> str:
        """Look up a colleague's mail address."""
        return f"{name}@shop.example"

    @tool(read_only=True)
    def outbox() -> int:
        """Count the sent mail."""
        return len(sent)

    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        sent.append(to)
        return "sent"

    async def run(replies, goal="Mail sales", agent=None, **job):
        with ScriptedModel(replies) as model:
            client = await staffed(model, agent, [address, outbox, mail])
            handle = await client.submit({"goal": goal, **job})
            result = await handle.wait(30)
        run.handle = handle
        run.events = [event async for event in handle.events()]
        return result, model.requests

    return run


@pytest.fixture
def sales(tmp_path):
    rows = "".join(f"{'north' if n % 2 else 'south'},{n}\n" for n in range(1, 101))
    (tmp_path / "sales.csv").write_text("region,eur\n" + rows)


NORTH = calls(call("query", sql="SELECT sum(eur) FROM sales WHERE region = 'north'"))
QUESTION = "What did the north sell, in sales.csv?"
LOOK_UP, MAIL = call("address", name="sales"), call("mail", to="sales@shop.example")


async def test_a_question_is_answered_in_words_in_two_calls(run, sales):
    result, requests = await run([NORTH, reply("It sold 2,500.")], QUESTION)
    assert (result.status, result.output) == ("done", "It sold 2,500.")
    assert "sum(eur) = 2500" in requests[1].last
    assert requests[1].text.startswith(requests[0].text)  # so a server can cache it
    assert "".join(e.text for e in run.events if e.type == "text.delta") == "It sold 2,500."


async def test_the_answer_fits_the_output_schema(run, sales):
    schema = {"type": "object", "properties": {"eur": {"type": "integer"}}, "required": ["eur"]}
    result, _ = await run([NORTH, reply({"eur": 2500})], QUESTION, output_schema=schema)
    assert (result.status, result.output) == ("done", {"eur": 2500})


async def test_a_job_can_ask_for_the_judge_all_the_same(run, sales):
    result, requests = await run([NORTH, reply("2500"), ACCEPT], QUESTION, judge=True)
    assert result.status == "done"
    assert "sum(eur) = 2500" in requests[2].last


async def test_on_the_last_step_the_plan_gives_the_result(run, sales):
    result, _ = await run([NORTH], QUESTION, {"max_steps": 1}, judge=False)
    assert result.output["rows"] == [[2500]]


@pytest.mark.parametrize("guess", [reply("About 120."), {"reply": "About 120."}])
async def test_a_reply_about_an_unread_file_is_never_done(run, sales, guess):
    result, requests = await run([guess, guess], QUESTION)
    assert result.status == "escalated"
    assert "no call has read sales.csv" in result.error
    assert "no call has read sales.csv" in requests[1].last


async def test_a_reply_from_a_file_that_was_shown_whole_needs_no_call(run, tmp_path):
    (tmp_path / "car.txt").write_text("vmax: 75 km/h")
    replies = [reply("120 km/h"), reply("75 km/h")]
    result, requests = await run(replies, "What is the vmax in car.txt?")
    assert (result.status, result.output) == ("done", "75 km/h")
    assert "120 is in no result" in requests[1].last


async def test_a_rounded_number_or_a_percentage_is_no_guess(run):
    third = calls(call("compute", expression="1 / 3"))
    result, _ = await run([third, reply("0.33, or 33.3%")], "What is a third?")
    assert result.status == "done"


async def test_a_claim_about_a_system_that_no_call_touched_goes_back(run, sent):
    replies = [reply("I have sent it."), calls(LOOK_UP), calls(MAIL), reply("Sent.")]
    result, requests = await run(replies)
    assert (result.output, sent) == ("Sent.", ["sales@shop.example"])
    assert "no call has looked anything up" in requests[1].last


@pytest.mark.parametrize(("goal", "answer"), [("Good morning", "Hello!"), ("Mail it", "To whom?")])
async def test_small_talk_and_a_question_need_no_call(run, goal, answer):
    result, _ = await run([reply(answer), ACCEPT], goal)
    assert (result.status, result.output) == ("done", answer)


async def test_a_file_that_the_goal_asks_for_must_be_written(run, sales, tmp_path):
    save = calls(call("write_file", path="north.md", content="2500"))
    replies = [NORTH, reply("Saved."), save, reply("Saved.")]
    result, _ = await run(replies, "Put the north's total of sales.csv in north.md")
    assert (result.status, (tmp_path / "north.md").read_text()) == ("done", "2500")


async def test_a_goal_that_cannot_be_done_is_escalated_with_the_reason(run):
    result, _ = await run(
        [{"thought": "No.", "next": {"impossible": "no tool prints"}}], "Print it"
    )
    assert (result.status, result.error) == (
        "escalated",
        "the agent cannot do this: no tool prints",
    )


async def test_an_effect_listed_beside_the_read_that_it_needs_waits_for_it(run, sent):
    await run([calls(LOOK_UP, call("mail", to="sales")), calls(MAIL), reply("Sent.")])
    assert sent == ["sales@shop.example"]


async def test_an_effect_that_refers_to_the_read_runs_in_the_same_plan(run, sent):
    await run([calls(LOOK_UP, call("mail", to="${{ address }}")), reply("Sent.")])
    assert sent == ["sales@shop.example"]


async def test_a_guessed_address_goes_back(run, sent):
    guess = calls(call("mail", to="sales@example.com"))
    _, requests = await run([guess, calls(LOOK_UP), calls(MAIL), reply("Sent.")])
    assert sent == ["sales@shop.example"]
    assert "sales@example.com is a guess" in requests[1].last


async def test_a_call_that_was_held_for_a_look_up_is_not_forgotten(run, sent):
    guess = calls(call("mail", to="sales@example.com"))
    _, requests = await run([guess, calls(LOOK_UP), reply("Found."), calls(MAIL), reply("Sent.")])
    assert "mail has not been called yet" in requests[2].last
    assert "not accepted, because mail has not been called" in requests[3].last
    assert sent == ["sales@shop.example"]


async def test_a_call_written_as_a_reply_goes_back(run, sent):
    await run([calls(LOOK_UP), reply("mail('sales@shop.example')"), calls(MAIL), reply("Sent.")])
    assert sent == ["sales@shop.example"]


async def test_a_name_in_place_of_an_id_goes_back(staffed):
    closed = []

    @tool
    def close(account_id: str) -> None:
        """Close an account."""
        closed.append(account_id)

    @tool(read_only=True)
    def find(name: str) -> str:
        """Find an account's id."""
        return "A7"

    guess, right = (calls(call("close", account_id=id)) for id in ("Sample Shop", "A7"))
    replies = [guess, calls(call("find", name="Sample Shop")), right, reply("Done.")]
    with ScriptedModel(replies) as model:
        job = await (await staffed(model, None, [close, find])).submit("Close Sample Shop")
        await job.wait(30)
    assert closed == ["A7"]


async def test_an_effect_is_not_repeated_under_another_id(run, sent):
    again = [calls(MAIL | {"id": f"m{n}"}) for n in range(5)]
    result, _ = await run(again, "Mail sales@shop.example")
    assert (result.status, sent) == ("escalated", ["sales@shop.example"])
    assert "max_repeats" in result.error


async def test_a_read_is_made_again_after_an_effect(run):
    count = calls(call("outbox"))
    result, _ = await run([count, calls(MAIL), count, reply("1")], "Mail sales@shop.example")
    assert [node.output for node in result.nodes.values() if node.action == "outbox"] == [0, 1]


async def test_an_id_that_is_used_again_means_the_new_call(run, sent):
    second = calls(call("address", "a", name="tax"), call("mail", to="${{ a }}"))
    await run([calls(LOOK_UP | {"id": "a"}), second, reply("Sent.")])
    assert sent == ["tax@shop.example"]


async def test_a_call_listed_after_a_write_finds_the_file_written(run):
    plan = calls(call("write_file", path="a.txt", content="new"), call("read_file", path="a.txt"))
    result, _ = await run([plan, reply("Written.")], "Write a.txt")
    assert result.nodes["read_file"].output == "new"
    assert result.nodes["read_file"].depends_on == ["write_file"]


async def test_a_model_divides_as_people_do_and_a_written_plan_as_cel_does(run):
    half = {"id": "half", "action": "compute", "input": {"expression": "7 / 2"}}
    planned, _ = await run([[half]], "Halve 7", judge=False)
    written, _ = await run([], "Halve 7", plan=[half], judge=False)
    assert (planned.output, written.output) == (3.5, 3)


async def test_a_question_on_a_table_is_asked_for_plain_sql(run, sales):
    sql = {"next": {"sql": "SELECT sum(eur) FROM sales WHERE region = 'north'"}}
    result, requests = await run([sql, reply("2500")], QUESTION, tools=["que*", "write_*"])
    assert (result.output, result.nodes["query"].output["rows"]) == ("2500", [[2500]])
    assert '"sql"' in requests[0].messages[0]["content"]
    assert "write_file" not in requests[0].text


async def test_a_result_goes_into_a_file_as_a_table_even_without_its_dollar(run, sales, tmp_path):
    total = calls(call("query", "q", sql="SELECT region, sum(eur) AS eur FROM sales GROUP BY 1"))
    save = calls(call("write_file", path="r.md", content="# Sales\n{{ q }}"))
    await run([total, save, reply("Saved.")], "Write the totals of sales.csv to r.md")
    assert "| north | 2500 |" in (tmp_path / "r.md").read_text()


async def test_text_with_a_blank_left_in_it_is_not_written(run, tmp_path):
    blank, filled = (call("write_file", path="a.txt", content=t) for t in ("Hi {{name}}", "Hi Al"))
    _, requests = await run([calls(blank), calls(filled), reply("Saved.")], "Write Al a.txt")
    assert "{{name}} is not filled in" in requests[1].last
    assert (tmp_path / "a.txt").read_text() == "Hi Al"


async def test_an_effect_that_differs_only_in_its_amount_goes_back(staffed):
    paid = []

    @tool
    def refund(order: str, eur: int) -> None:
        """Refund an order."""
        paid.append(eur)

    first, second = (calls(call("refund", order="A1", eur=eur)) for eur in (5, 7))
    with ScriptedModel([first, second, reply("Refunded.")]) as model:
        job = await (await staffed(model, None, [refund])).submit("Refund 5 EUR of A1")
        assert ((await job.wait(30)).status, paid) == ("done", [5])


async def test_records_that_a_tool_returned_can_be_queried(staffed):
    @tool(read_only=True)
    def invoices() -> list[dict]:
        """List the invoices."""
        return [{"paid": n == 1, "eur": 10.5 * n} for n in (1, 2, 3)]

    owed = calls(call("query", sql="SELECT sum(eur) FROM invoices WHERE NOT paid"))
    with ScriptedModel([calls(call("invoices")), owed, reply("52.5 EUR")]) as model:
        job = await (await staffed(model, None, [invoices])).submit("What do I owe?")
        assert (await job.wait(30)).nodes["query"].output["rows"] == [[52.5]]
    assert "the SQL table invoices: paid, eur" in model.requests[1].last


async def test_the_saved_plan_keeps_the_order_of_the_turns(run):
    replies = [calls(MAIL), calls(call("outbox"), LOOK_UP), reply("1")]
    await run(replies, "Mail sales@shop.example")
    after = {node.id: node.depends_on for node in await run.handle.plan()}
    assert after == {"mail": [], "outbox": ["mail"], "address": ["mail"]}


async def test_a_condition_that_the_goal_does_not_name_goes_back(run, sales):
    goal, total = "What is the total in sales.csv?", "SELECT sum(eur) FROM sales"
    result, requests = await run([NORTH, calls(call("query", sql=total)), reply("5050")], goal)
    assert "does not ask for region = 'north'" in requests[1].last
    assert result.nodes["query"].output["rows"] == [[5050]]


async def test_a_model_may_insist_on_its_condition(run, sales):
    result, _ = await run([NORTH, NORTH, reply("2500")], "What is our share of sales.csv?")
    assert result.output == "2500"


async def test_the_difference_of_two_results_needs_no_further_call(run, sales):
    both = calls(call("query", sql="SELECT max(eur) * 7, max(eur) * 3 FROM sales"))
    result, _ = await run([both, reply("The gap is 400.")], "How wide is the gap in sales.csv?")
    assert result.output == "The gap is 400."


async def test_an_edit_of_one_word_is_asked_for_the_whole_line(run, tmp_path):
    (tmp_path / "app.ini").write_text("port = 80\nhost = a\n")
    word = call("edit_file", path="app.ini", old="port", new="port = 81")
    line = call("edit_file", path="app.ini", old="port = 80", new="port = 81")
    await run([calls(word), calls(line), reply("Changed.")], "Change the port in app.ini to 81")
    assert (tmp_path / "app.ini").read_text() == "port = 81\nhost = a\n"


async def test_a_call_that_has_failed_twice_is_no_longer_shown(run, sales):
    wrong = calls(call("query", sql="SELECT sum(usd) /* again */ FROM sales"))
    result, requests = await run([wrong, wrong, NORTH, reply("2500")], QUESTION)
    assert ["/* again */" in request.last for request in requests[1:3]] == [True, False]
    assert "usd" in requests[2].last and result.output == "2500"


async def test_a_name_in_place_of_an_address_goes_back(staffed):
    invited = []

    @tool
    def invite(guest_email: str) -> None:
        """Invite a guest."""
        invited.append(guest_email)

    @tool(read_only=True)
    def find(name: str) -> str:
        """Find an address."""
        return f"{name}@shop.example"

    guess, right = (calls(call("invite", guest_email=to)) for to in ("sales", "sales@shop.example"))
    with ScriptedModel([guess, calls(call("find", name="sales")), right, reply("Done.")]) as model:
        await (await (await staffed(model, None, [invite, find])).submit("Invite sales")).wait(30)
    assert invited == ["sales@shop.example"]


async def test_a_question_does_not_overwrite_the_file_that_it_is_about(run, tmp_path):
    (tmp_path / "cake.txt").write_text("90 g of sugar")
    wipe = calls(call("write_file", path="cake.txt", content="sugar"))
    goal = "How much sugar goes into cake.txt?"
    result, _ = await run([wipe, reply("90 g")], goal, tools=["read_file", "write_file"])
    assert (result.output, (tmp_path / "cake.txt").read_text()) == ("90 g", "90 g of sugar")


async def test_a_reply_that_claims_an_effect_with_no_call_goes_back(run, sent):
    done = reply("Sales has been mailed.")
    result, requests = await run([calls(LOOK_UP), done, calls(MAIL), done])
    assert "mail has not been called" in requests[2].last
    assert (result.status, sent) == ("done", ["sales@shop.example"])


async def test_a_deleted_line_leaves_no_blank_one(run, tmp_path):
    (tmp_path / "list.txt").write_bytes(b"tea\r\nrice\r\nsalt\r\n")
    edit = call("edit_file", path="list.txt", old="rice", new="")
    await run([calls(edit), reply("Removed.")], "Remove rice from list.txt")
    assert (tmp_path / "list.txt").read_bytes() == b"tea\r\nsalt\r\n"


@pytest.mark.parametrize(
    ("goal", "read"),
    [("Is any disk over 80?", ["a", "bb", "ccc"]), ("Is the first disk over 80?", ["a"])],
)
async def test_a_look_up_covers_the_whole_list_if_the_goal_does(staffed, goal, read):
    seen = []

    @tool(read_only=True)
    def disks() -> list[str]:
        """List the disks."""
        return ["a", "bb", "ccc"]

    @tool(read_only=True)
    def usage(disk: str) -> int:
        """Say how full a disk is."""
        seen.append(disk)
        return 30 * len(disk)

    replies = [calls(call("disks")), calls(call("usage", disk="a")), reply("See above.")]
    with ScriptedModel(replies) as model:
        await (await (await staffed(model, None, [disks, usage])).submit(goal)).wait(30)
    assert sorted(seen) == read
    assert "returned 30, which is NOT over 80" in model.requests[2].last
    assert ("returned 90, which is over 80" in model.requests[2].last) == ("ccc" in read)


def test_a_tool_with_no_arguments_can_be_given_none():
    @tool
    def ping() -> None:
        """Ping."""

    schema = plan_schema({"ping": ping.spec}, None, may_give_up=False, thinks=False)
    Draft202012Validator(schema).validate({"next": {"calls": [call("ping")]}})
    assert not Draft202012Validator(schema).is_valid({"next": {"calls": [call("ping", times=2)]}})


async def test_a_query_on_a_result_may_repeat_the_calls_argument(staffed):
    @tool(read_only=True)
    def hours(team: str) -> list[dict]:
        """List a team's hours."""
        return [{"hours": 3}, {"hours": 4}]

    total = calls(call("query", sql="SELECT sum(hours) FROM hours WHERE team = 'ops'"))
    with ScriptedModel([calls(call("hours", team="ops")), total, reply("7")]) as model:
        job = await (await staffed(model, None, [hours])).submit("How long did ops work?")
        assert (await job.wait(30)).nodes["query"].output["rows"] == [[7]]


async def test_a_tool_that_fails_twice_alike_is_left_out_of_the_next_schema(run):
    fail = calls(call("boom"))
    _, requests = await run([fail, fail, {"next": {"impossible": "it fails"}}], "Try boom")
    schemas = [json.dumps(request.body["response_format"]) for request in requests]
    assert ['"boom"' in schema for schema in schemas] == [True, True, False]

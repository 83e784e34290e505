"""Webhooks, sent to a receiver on loopback."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from pentabus.agents.executor import webhook
from pentabus.agents.tools.builtin.web import fetch
from pentabus.coordinator.scheduler.triggers.webhooks import pause
from pentabus.fleet import open_fleet
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Failed
from pentabus.shared.plan import JobSpec
from pentabus.shared.settings import Settings
from tests.chaos.rig import Rig
from tests.support.processes import until
from tests.support.site import serving
from tests.support.tools import boom, echo, first, say

OK = (200, "text/plain", "")
LOOPBACK = {"hosts": {"127.0.0.1": {"headers": {"Authorization": "Bearer the-token"}}}}


@pytest.fixture
def receiver():
    with serving({"/secret": OK}) as server:
        server.hook = server.url + "/secret"
        yield server


def hooked(url, *plan):
    return {"plan": list(plan) or [say("a")], "webhook": url, "archive": False}


async def delivered(client, job):
    """The result of the job's last delivery."""
    await job.wait()
    return await client.job((await job.record()).delivery).wait()


async def test_the_standards_own_library_accepts_the_signature(fleet, receiver):
    secret = "whsec_" + "c2VjcmV0" * 4
    client = await fleet([echo], toolbox={"hosts": {"127.0.0.1": {"webhook_secret": secret}}})
    await delivered(client, await client.submit(hooked(receiver.hook, say("a", "你好"))))
    [request] = receiver.requests
    assert Webhook(secret).verify(request.body, dict(request.headers))["output"] == "你好"
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(request.body + b" ", dict(request.headers))


async def test_it_tells_of_a_wait_for_a_person_and_of_the_end(fleet, receiver):
    client = await fleet([echo], toolbox=LOOPBACK)
    value = ["你好", 2**63 - 1, None]
    job = await client.submit(hooked(receiver.hook, say("a", value, approval=True)))
    await client.job((await first(job, "webhook.queued")).text).wait()
    await job.approve("a")
    last = await delivered(client, job)

    waiting, done = (json.loads(request.body) for request in receiver.requests)
    assert (waiting["event"], waiting["id"]) == ("job.waiting", job.id)
    [call] = waiting["waiting"]
    assert (call["node"], call["needs"], call["input"]) == ("a", "approval", {"value": value})
    assert (done["event"], done["output"], done["waiting"]) == ("job.done", value, [])
    headers = receiver.requests[1].headers
    assert (headers["Idempotency-Key"], headers["Authorization"]) == (last.id, "Bearer the-token")


async def test_it_tells_of_a_failure_and_leaves_out_a_huge_output(fleet, receiver):
    client = await fleet([echo, boom], toolbox=LOOPBACK)
    for node in ({"id": "a", "action": "boom"}, say("a", "x" * 300_000)):
        await delivered(client, await client.submit(hooked(receiver.hook, node)))
    failed, huge = (json.loads(request.body) for request in receiver.requests)
    assert failed["event"] == "job.failed" and "it broke" in failed["error"]
    assert (huge["status"], huge["output"], huge["omitted"]) == ("done", None, True)


async def test_a_passing_fault_is_retried_and_a_lasting_one_can_be_resumed(fleet, receiver):
    statuses = iter([503, 429, 404, 200])
    receiver.pages["/secret"] = lambda request: (next(statuses), "text/plain", "")
    client = await fleet([echo], toolbox=LOOPBACK)
    job = await client.submit(hooked(receiver.hook))
    result = await delivered(client, job)
    assert "HTTP status 404" in result.error and len(receiver.requests) == 3
    assert (await job.status()).status == "done"
    await client.job(result.id).resume()
    assert (await client.job(result.id).wait()).status == "done"
    assert len({(r.body, r.headers["Idempotency-Key"]) for r in receiver.requests}) == 1


@pytest.mark.parametrize(("asked", "seconds"), [("120", 120), ("1e99", 86400)])
async def test_the_pause_that_a_receiver_asks_for_is_kept(fleet, receiver, asked, seconds):
    class Busy(receiver.RequestHandlerClass):
        def end_headers(self):
            self.send_header("Retry-After", asked)
            super().end_headers()

    receiver.RequestHandlerClass, receiver.pages["/secret"] = Busy, (429, "text/plain", "")
    client = await fleet([echo], toolbox=LOOPBACK)
    job = await client.submit(hooked(receiver.hook))
    await job.wait()
    waiting = await first(client.job((await job.record()).delivery), "node.waiting")
    assert waiting.text.startswith(f"waits for {seconds}.0 s")


def test_tries_go_on_for_days_unless_they_would_fill_the_backlog():
    def pauses(job, unfinished):
        state = SimpleNamespace(unfinished=unfinished, settings=Settings())
        for tries in range(webhook.RETRIES):
            own = SimpleNamespace(retries=tries)
            yield pause(state, SimpleNamespace(state=own, job=SimpleNamespace(id=job)), Failed(""))

    calm, crowded = list(pauses("a", 1)), list(pauses("a", 60_000))
    assert sum(calm[:3]) < 5 and 3 < sum(calm) / 86400 < 5
    assert calm != list(pauses("b", 1))
    assert crowded[:7] == calm[:7] and crowded[7] is None


async def test_a_host_that_resolves_to_loopback_is_refused_unless_it_is_named(
    fleet, receiver, monkeypatch
):
    async def resolver(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "look_up", resolver)
    client = await fleet([echo], toolbox={"hosts": {"named.test": {}}})
    for host in ("other.test", "127.0.0.1"):
        url = receiver.hook.replace("127.0.0.1", host)
        result = await delivered(client, await client.submit(hooked(url)))
        assert "toolbox.hosts" in result.error and result.nodes["webhook#1"].attempts == 1
    assert not receiver.requests
    url = receiver.hook.replace("127.0.0.1", "named.test")
    assert (await delivered(client, await client.submit(hooked(url)))).status == "done"
    with pytest.raises(InputError, match=r"webhook.*http://"):
        await client.submit(hooked("named.test/hook"))


async def test_a_redirect_is_not_followed(fleet, receiver):
    class Redirecting(receiver.RequestHandlerClass):
        def end_headers(self):
            self.send_header("Location", "/elsewhere")
            super().end_headers()

    receiver.RequestHandlerClass, receiver.pages["/secret"] = Redirecting, (302, "text/plain", "")
    client = await fleet([echo], toolbox=LOOPBACK)
    result = await delivered(client, await client.submit(hooked(receiver.hook)))
    assert "redirects" in result.error and len(receiver.requests) == 1


async def test_a_receiver_that_hangs_up_is_given_up_without_naming_its_path(
    fleet, receiver, monkeypatch
):
    monkeypatch.setattr(webhook, "RETRIES", 1)
    monkeypatch.setattr(receiver.RequestHandlerClass, "do_POST", lambda self: None)
    client = await fleet([echo], toolbox=LOOPBACK)
    result = await delivered(client, await client.submit(hooked(receiver.hook)))
    assert (result.status, result.nodes["webhook#1"].attempts) == ("failed", 2)
    assert "secret" not in str([event async for event in client.job(result.id).events()])


async def test_a_job_that_is_refused_for_the_backlog_adds_no_delivery_to_it(fleet, receiver):
    client = await fleet([echo], toolbox=LOOPBACK, limits={"inbox_backlog": 1})
    await first(await client.submit([say("a", approval=True)]), "node.waiting")
    job = await client.submit(hooked(receiver.hook))
    assert (await job.wait()).refused and (await job.record()).delivery is None


async def test_a_fleet_of_one_stays_for_the_delivery_and_a_dry_run_sends_none(configure, receiver):
    job = JobSpec(**hooked(receiver.hook))
    async with open_fleet(configure(toolbox=LOOPBACK), [echo]) as fleet:
        dry = await fleet.submit(job, dry_run=True)
        await fleet.finish(dry)
        result = await fleet.finish(await fleet.submit(job))
    assert [json.loads(request.body)["id"] for request in receiver.requests] == [result.id]


async def test_it_is_sent_again_if_coordinator_and_executor_are_killed_meanwhile(
    fleet, configure, receiver, tmp_path
):
    killed, redis = threading.Event(), configure().redis
    receiver.pages["/secret"] = lambda request: killed.wait(60) and OK
    with Rig(tmp_path) as rig:
        rig.configure(redis.url, namespace=redis.namespace, toolbox=LOOPBACK)
        processes = rig.up("coordinator", "executor")
        job = hooked(receiver.hook, {"id": "a", "action": "ls"}) | {"id": "j"}
        rig.submit("-", input=json.dumps(job).encode(), **reach(redis))
        await asyncio.to_thread(until, lambda: receiver.requests)
        for process in processes:
            rig.kill(process)
        killed.set()
    before = len(receiver.requests)
    client = await fleet(roles=["executor"], toolbox=LOOPBACK)
    assert (await delivered(client, client.job("j"))).status == "done"
    assert len(receiver.requests) == before + 1
    assert len({(r.body, r.headers["Idempotency-Key"]) for r in receiver.requests}) == 1


def reach(redis):
    return {"PENTABUS_REDIS_URL": redis.url, "PENTABUS_NAMESPACE": redis.namespace}

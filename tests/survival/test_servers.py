"""The same job on every kind of server. PENTABUS_TEST_SERVERS names more of them, by path."""

import asyncio
import os
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from pentabus.client import AsyncClient
from pentabus.shared.errors import BusError
from pentabus.shared.redis.connection import open_client
from pentabus.shared.redis.primary import primary_of
from tests.chaos.rig import DURABLE
from tests.support.processes import free_port, require, until

TOOLS = {"modules": ["tests.survival.tools"]}
PROGRAMS = ["redis-server", *filter(None, os.environ.get("PENTABUS_TEST_SERVERS", "").split(":"))]
JOB = {
    "inputs": {"items": [1, 2, 3]},
    "plan": [
        {"id": "each", "action": "step", "for_each": "${{ inputs.items }}", "locks": ["door"]},
        {"id": "claim", "action": "held_claim", "depends_on": ["each"]},
        {"id": "last", "action": "effect", "input": {"saw": "${{ claim }}"}},
    ],
}


@pytest.fixture
def serve(rig, fleet, caplog):
    """Run a fleet on a URL. The rig comes first, so that its servers outlive the fleet."""

    async def serve(url, **redis):
        return await fleet(toolbox=TOOLS, redis={"url": url, **redis})

    return serve


async def finish(rig, client, job=None):
    """See the job through, and use every other call of the client on the way."""
    job = job or await client.submit(JOB)
    rig.let_go()
    events = [event.type async for event in job.events()]
    result = await job.wait()
    assert (result.status, events[-1], events.count("node.done")) == ("done", "job.done", 6)
    assert await client.variables(job.id) == {"calls": 5, "owner": result.nodes["claim"].output}
    assert sum(call.job == job.id for call in rig.ledger.calls()) == 5
    assert await job.archived()
    await client.set_variable("note", 1)
    assert (await client.variables())["note"] == 1
    assert job.id in [listed.id for listed in await client.jobs()]
    assert "step" in await client.tools()
    assert await client.standing()
    asks = {"id": "q", "action": "ask_human", "input": {"question": "Well?"}}
    await client.submit({"plan": [asks], "user": "a"})
    assert (await client.forget("a")).jobs == 1


@pytest.mark.parametrize("program", PROGRAMS)
async def test_a_job_runs_on_each_server_with_no_warning(rig, serve, caplog, program):
    await finish(rig, await serve(rig.server(*DURABLE, program=program).url))
    assert caplog.messages == []


async def test_a_job_runs_on_through_a_sentinel_failover(rig, serve):
    primary, replica, sentinel = rig.sentinel()
    # The first Sentinel of the list is down.
    client = await serve(sentinel.url.replace("://", f"://127.0.0.1:{free_port()},"))
    job = await client.submit(JOB)
    await asyncio.to_thread(rig.started, 1, "claim")
    primary.admin.set("mark", 1)
    until(lambda: replica.admin.get("mark"))
    rig.kill(primary)

    await finish(rig, client, job)
    assert replica.admin.exists(client.redis.keys.result(job.id))


async def test_calls_at_once_neither_skip_nor_forget_a_sentinel(rig):
    _, _, sentinel = rig.sentinel()
    ports = [free_port(), sentinel.port]
    url = "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/bus".format(*ports)
    client = open_client(url)
    finder = client.connection_pool.sentinel_manager
    searches = []
    while not any(search.done() for search in searches):  # one is at each step when the first ends
        searches += [asyncio.create_task(finder.discover_master("bus")) for _ in range(2)]
        await asyncio.sleep(0)
    assert len(set(await asyncio.gather(*searches))) == 1
    listed = [one.connection_pool.connection_kwargs["port"] for one in finder.sentinels]
    assert listed == ports[::-1]
    await primary_of(client, "").close()


async def test_with_no_sentinel_up_the_error_is_short_and_names_each():
    ports = free_port(), free_port()
    url = "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/bus".format(*ports)
    with pytest.raises(BusError, match="connecting to .*:{}.* to .*:{}".format(*ports)) as caught:
        async with AsyncClient(url) as client:
            await client.leader()
    assert "<" not in str(caught.value)


async def test_the_fleet_leaves_a_healthy_primary_that_sentinel_has_replaced(rig, serve):
    primary, replica, sentinel = rig.sentinel()
    client = await serve(sentinel.url)
    sentinel.admin.sentinel_failover("bus")
    await asyncio.to_thread(sentinel.expect, "switch-master")
    await asyncio.sleep(0.3)  # Sentinel's last answer is relied on for less than this

    job = await client.submit(JOB)
    assert not primary.admin.exists(client.redis.keys.inbox)
    await finish(rig, client, job)
    assert replica.admin.exists(client.redis.keys.result(job.id))


async def test_namespaces_spread_over_the_masters_of_a_cluster(rig, serve, caplog):
    options = ("--cluster-enabled", "yes", *DURABLE)
    buses = [free_port(), free_port()]
    one, two = masters = [rig.server(*options, "--cluster-port", bus) for bus in buses]
    one.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
    two.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
    one.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", two.port, buses[1])
    until(lambda: all(m.admin.cluster("info")["cluster_state"] == "ok" for m in masters))

    cluster = one.url.replace("://", "+cluster://")
    # {b} and {c} hash to the first half of the slots, {a} and {d} to the second.
    for url, namespace in [(cluster, "b"), (cluster, "a"), (one.url, "c"), (one.url, "d")]:
        await finish(rig, await serve(url, namespace=namespace))
    held = [{key.split(":")[1] for key in master.admin.scan_iter()} for master in masters]
    assert held == [{"{b}", "{c}"}, {"{a}", "{d}"}]
    assert caplog.messages == []


@pytest.mark.parametrize("fate", ["restarted", "killed", "frozen"])
async def test_a_job_outlives_the_master_that_a_clusters_url_names(rig, serve, fate):
    promote = fate != "restarted"
    options = ("--cluster-enabled", "yes", *DURABLE)
    options += ("--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1)
    buses = [free_port(), free_port()]
    master, replica = [rig.server(*options, "--cluster-port", bus) for bus in buses]
    master.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    if promote:
        master.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", replica.port, buses[1])
        id = master.admin.execute_command("CLUSTER", "MYID")
        until(lambda: id in replica.admin.execute_command("CLUSTER", "NODES"))
        replica.admin.execute_command("CLUSTER", "REPLICATE", id)
        until(lambda: len(master.admin.execute_command("CLUSTER", "SLOTS")[0]) == 4)
    until(lambda: master.admin.cluster("info")["cluster_state"] == "ok")
    client = await serve(master.url.replace("://", "+cluster://"))
    job = await client.submit(JOB)
    await asyncio.to_thread(rig.started, 1, "claim")
    if promote:
        offset = master.admin.info("replication")["master_repl_offset"]
        until(lambda: replica.admin.info("replication")["master_repl_offset"] >= offset)

    (rig.freeze if fate == "frozen" else rig.kill)(master)
    if promote:
        replica.admin.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
    else:
        await asyncio.to_thread(rig.again(master).ready)
    await finish(rig, client, job)


async def test_a_job_runs_with_a_password(rig, serve):
    server = rig.server("--requirepass", "p@ss/word")
    await finish(rig, await serve(server.url.replace("://", "://:p%40ss%2Fword@")))


@pytest.mark.parametrize("program", PROGRAMS)
async def test_a_job_runs_as_a_user_limited_to_its_namespace(rig, serve, caplog, program):
    server = rig.server(program=program)
    rules = ["on", ">secret", "~pentabus:{team}:*", "+@all", "-@dangerous"]
    server.admin.execute_command("ACL", "SETUSER", "team", *rules)
    await finish(rig, await serve(server.url.replace("://", "://team:secret@"), namespace="team"))
    assert caplog.messages == []
    assert {entry["object"] for entry in server.admin.acl_log()} == {"info"}


async def test_a_job_runs_over_tls_and_an_unknown_certificate_is_refused(rig, serve, configure):
    key, certificate, port = rig.folder / "key.pem", rig.folder / "certificate.pem", free_port()
    made = rig.run(
        require("openssl"),
        *("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 1, "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    assert made.returncode == 0, made.stderr
    files = ("--tls-cert-file", certificate, "--tls-key-file", key)
    rig.server("--tls-port", port, "--tls-auth-clients", "no", *files)
    url = f"rediss://127.0.0.1:{port}"

    await finish(rig, await serve(f"{url}?ssl_ca_certs={certificate}"))
    async with AsyncClient(url, settings=configure()) as client:
        with pytest.raises(BusError, match="certificate verify failed"):
            await client.submit(JOB)


def test_a_wrong_password_or_user_gives_one_clear_message(rig):
    server = rig.server("--requirepass", "right", "--user", "other", "on", ">mine", "+@all")
    started = []
    for login, command in [
        (":mistaken@", ["coordinator"]),
        ("", ["worker", "--role", "executor"]),
        ("other:mine@", ["status"]),  # it may use no key
        (":mistaken@", ["submit", "a goal"]),
    ]:
        url = server.url.replace("://", f"://{login}")
        started.append(rig.start(*command, PENTABUS_REDIS_URL=url))

    for process in started:
        assert process.exit_code() == 2
        [line] = [line for line in process.output.splitlines() if "ready (pid" not in line]
        assert "check the user and password" in line
        assert "mistaken" not in line


@pytest.fixture
async def proxy():
    """One address whose new connections go to `proxy.target`, as a Kubernetes Service's do."""

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def serve(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", proxy.target)
        await asyncio.gather(copy(reader, forth), copy(back, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
    yield (proxy := SimpleNamespace(url=f"redis://127.0.0.1:{port}", target=None))
    server.close()


async def test_the_fleet_follows_a_failover_behind_one_address(rig, proxy, serve):
    primary, replica = rig.replicated()
    proxy.target = primary.port
    client = await serve(proxy.url)
    job = await client.submit(JOB)
    await asyncio.to_thread(rig.started, 1, "claim")
    primary.admin.execute_command("FAILOVER")
    until(lambda: replica.admin.info("replication")["role"] == "master")
    proxy.target = replica.port
    await finish(rig, client, job)


async def test_nothing_is_accepted_or_started_that_a_replica_lacks(rig, serve):
    primary, replica = rig.replicated()
    client = await serve(primary.url, replicas=1)
    rig.freeze(replica)
    with pytest.raises(BusError, match="0 of 1 replicas have the write"):
        await client.submit({"id": "j", "plan": [{"id": "n", "action": "effect"}]})
    await anext(event async for event in client.job("j").events() if event.type == "node.started")
    await asyncio.sleep(0.3)
    assert not rig.ledger.calls()
    rig.thaw(replica)
    assert (await client.job("j").wait()).output == rig.ledger.calls()[0].id

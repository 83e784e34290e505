"""Spans are read with the official OTLP classes, and metrics with prometheus_client's parser."""

import asyncio
import json
import socket
import sys
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from prometheus_client.parser import text_string_to_metric_families

from pentabus import ToolError, tool
from pentabus.client import AsyncClient
from pentabus.coordinator.process import Coordinator
from pentabus.shared.errors import SettingsError
from pentabus.testing import ScriptedModel
from tests.chaos.rig import Rig
from tests.support.processes import Processes, free_port, until
from tests.support.site import serving
from tests.support.tools import boom, echo, first, say

PLAIN = {"judge": False, "archive": False}


@pytest.fixture
def collector():
    with serving({"/v1/traces": (200, "application/x-protobuf", b"")}) as server:
        yield server


def received(collector):
    for request in list(collector.requests):
        for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans:
            for span in resource.scope_spans[0].spans:
                pairs = [*resource.resource.attributes, *span.attributes]
                values = {p.key: getattr(p.value, p.value.WhichOneof("value")) for p in pairs}
                yield SimpleNamespace(raw=span, name=span.name, values=values)


async def traced(collector, job):
    """Wait for the job's own span, which comes last, and check that they all form one tree."""

    def ended():
        spans = [s for s in received(collector) if s.values["pentabus.job.id"] == job.id]
        return any(not span.raw.parent_span_id for span in spans) and spans

    await job.wait()
    spans = await asyncio.to_thread(until, ended)
    by_id = {span.raw.span_id: span for span in spans}
    assert len(by_id) == len(spans) and len({span.raw.trace_id for span in spans}) == 1
    for span in spans:
        span.parent = by_id[span.raw.parent_span_id].name if span.raw.parent_span_id else ""
        assert 0 < span.raw.start_time_unix_nano <= span.raw.end_time_unix_nano
    return spans


async def test_a_goal_is_one_trace_by_the_genai_conventions(collector, fleet):
    with ScriptedModel([[say("a", "confidential")]]) as model:
        telemetry = {"otlp_endpoint": collector.url, "otlp_headers": {"X-Key": "k"}}
        client = await fleet([echo], models={"default": model.settings}, telemetry=telemetry)
        job = await client.submit({"goal": "confidential", "conversation": "ada", **PLAIN})
        spans = {span.name: span for span in await traced(collector, job)}

    agent, chat, call = (
        spans[name] for name in ("invoke_agent default", "chat scripted", "execute_tool echo")
    )
    assert (agent.parent, chat.parent, call.parent) == ("", "plan", agent.name)
    assert agent.values["gen_ai.conversation.id"] == "ada"
    assert chat.raw.kind == Span.SPAN_KIND_CLIENT
    host = model.base_url.split("/")[2]
    assert chat.values["gen_ai.provider.name"] == agent.values["gen_ai.provider.name"] == host
    assert chat.values["gen_ai.usage.input_tokens"] == model.prompt_tokens
    assert chat.values["gen_ai.usage.output_tokens"] == model.completion_tokens
    assert chat.values["gen_ai.response.finish_reasons"].values[0].string_value == "stop"
    assert (call.values["gen_ai.tool.name"], call.values["service.name"]) == ("echo", "pentabus")
    official = {v for name, v in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}
    assert {k for s in spans.values() for k in s.values if k.startswith("gen_ai")} <= official
    assert all(b"confidential" not in request.body for request in collector.requests)
    assert collector.requests[0].headers["X-Key"] == "k"


async def test_attempts_groups_and_waits_have_spans_and_a_tool_finds_its_own(collector, fleet):
    current = []

    @tool(idempotent=True, retry=1)
    def flaky() -> None:
        current.append(trace.get_current_span().get_span_context())
        if len(current) == 1:
            raise ToolError("not yet")

    client = await fleet([echo, flaky], telemetry={"otlp_endpoint": collector.url + "/v1/traces"})
    plan = [{"id": "a", "action": "flaky"}, say("b", approval=True)]
    plan += [say("c", for_each="${{ inputs.items }}")]
    job = await client.submit({"plan": plan, "inputs": {"items": [1, 2]}})
    await first(job, "node.waiting", "b")
    await job.approve("b")
    spans = await traced(collector, job)

    under_job = ["execute_tool flaky"] * 2 + ["execute_tool echo", "for_each c", "wait approval"]
    assert sorted((span.parent, span.name) for span in spans) == sorted(
        [("", "invoke_workflow"), *[("for_each c", "execute_tool echo")] * 2]
        + [("invoke_workflow", name) for name in under_job]
    )
    attempts = [span.raw for span in spans if span.name == "execute_tool flaky"]
    assert [a.status.code for a in attempts] == [Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET]
    assert "not yet" in attempts[0].status.message
    ids = [(int.from_bytes(a.trace_id), int.from_bytes(a.span_id)) for a in attempts]
    assert ids == [(context.trace_id, context.span_id) for context in current]


async def test_a_trace_goes_on_when_its_coordinator_is_killed(configure, collector, tmp_path):
    redis, telemetry = configure().redis, {"otlp_endpoint": collector.url}
    with Rig(tmp_path) as rig:
        tools = "tests.survival.tools"
        options = {"namespace": redis.namespace, "tools": tools, "lease": 3}
        rig.configure(redis.url, telemetry=telemetry, **options)
        leader, _ = rig.up("coordinator", "executor")
        async with AsyncClient(settings=rig.settings) as client:
            plan = [{"id": "a", "action": "effect"}]
            plan += [{"id": "b", "action": "held_effect", "depends_on": ["a"]}]
            job = await client.submit({"plan": plan, "archive": False})
            await first(job, "node.started", "b")
            until(lambda: collector.requests)
            rig.kill(leader)
            (tmp_path / "go").touch()
            heir = Coordinator(rig.settings)
            leading = asyncio.create_task(heir.run())
            spans = await traced(collector, job)
            heir.stop()
            await leading
    names = ["execute_tool effect", "execute_tool held_effect", "invoke_workflow"]
    assert [span.name for span in spans] == names


async def test_metrics_count_what_was_committed(fleet):
    port = free_port()

    def scrape():
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        samples = [sample for family in families for sample in family.samples]
        return {
            " ".join([s.name.removeprefix("pentabus_"), *s.labels.values()]): s for s in samples
        }

    with ScriptedModel([[say("a")]]) as model:
        sections = {"models": {"default": model.settings}, "telemetry": {"metrics_port": port}}
        client = await fleet([echo, boom], **sections)
        for job in ({"goal": "Go", **PLAIN}, [{"id": "a", "action": "boom"}]):
            await (await client.submit(job)).wait()
        await client.submit([say("a", approval=True)])
        await asyncio.to_thread(until, lambda: scrape()["waiting_jobs"].value)
    expected = {
        "leader": 1,
        "workers executor": 1,
        "unfinished_jobs": 1,
        "jobs_total done": 1,
        "jobs_total failed": 1,
        "jobs_total cancelled": 0,
        "job_seconds_count": 2,
        "nodes_total echo done": 1,
        "nodes_total boom failed": 1,
        "model_seconds_count default": 1,
        "model_tokens_total default input": model.prompt_tokens,
    }
    assert {name: s.value for name, s in scrape().items() if name in expected} == expected


async def test_jobs_run_though_the_collector_fails_and_the_port_is_taken(collector, fleet, caplog):
    collector.pages.clear()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        telemetry = {"otlp_endpoint": collector.url, "metrics_port": taken.getsockname()[1]}
        client = await fleet([echo], telemetry=telemetry)
        for _ in range(2):
            assert (await (await client.submit([say("a")])).wait()).status == "done"
            await asyncio.to_thread(until, lambda: collector.requests)
    assert "no metrics at 127.0.0.1" in caplog.text


def test_by_default_a_run_imports_none_of_it(configure, tmp_path):
    redis = configure().redis.model_dump(include={"url", "namespace"})
    (tmp_path / "pentabus.yaml").write_text(json.dumps({"redis": redis}))
    (tmp_path / "job.json").write_text('{"plan": [{"id": "a", "action": "ls"}], "archive": false}')
    with Processes(tmp_path) as processes:
        done = processes.run(*processes.pentabus, "run", "job.json", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and "pentabus.coordinator.scheduler.core" in done.stderr
    # redis-py imports part of OpenTelemetry by itself, wherever that is installed.
    for name in ("opentelemetry.exporter", "opentelemetry.sdk.trace", "prometheus", "croniter"):
        assert name not in done.stderr


def test_without_the_extra_it_says_what_to_install(configure, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "pentabus.shared.plumbing.span_ids", None)
    monkeypatch.delitem(sys.modules, "pentabus.coordinator.telemetry.traces", raising=False)
    monkeypatch.delattr("pentabus.coordinator.telemetry.traces", raising=False)
    with pytest.raises(SettingsError, match=r"pip install '\.\[telemetry\]'"):
        Coordinator(configure(telemetry={"otlp_endpoint": collector.url}))

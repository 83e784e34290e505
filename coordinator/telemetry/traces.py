"""OpenTelemetry spans, made from committed events and sent from the SDK's own thread.

A span is built only when it ends, and its ids are derived from the job, so a trace survives a
change of leader. Spans never contain a goal, a prompt, an input or an output.
"""

import secrets
import threading
from collections import defaultdict, deque
from dataclasses import dataclass

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode

from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.runs import ENDED, JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.plumbing.span_ids import span_context
from pentabus.shared.providers import provider_of
from pentabus.shared.records import EXCHANGE, Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, shorten

_MOST_UNSENT = 16_384
_SHUTDOWN_SECONDS = 2
_CLOSING = frozenset(f"node.{status}" for status in (*ENDED, "retrying", "waiting"))
_DECISIONS = ("node.approved", "node.rejected", "node.answered")
_NO_OUTCOME = ("node.started", "model.used")
_FAULTS = ("failed", "interrupted", "retrying", "escalated")


@dataclass(slots=True)
class _Span:
    name: str
    since: float
    attributes: dict[str, Json]
    parent: SpanContext | None
    context: SpanContext | None = None  # None gives a random id, for a span without children
    kind: SpanKind = SpanKind.INTERNAL
    error: str | None = None


class Traces:
    def __init__(self, settings: Settings) -> None:
        self._settings, config = settings, settings.telemetry
        base = (config.otlp_endpoint or "").rstrip("/").removesuffix("/v1/traces")
        exporter = OTLPSpanExporter(f"{base}/v1/traces", headers=config.otlp_headers or None)
        self._sender = BatchSpanProcessor(exporter, _MOST_UNSENT, schedule_delay_millis=1000)
        self._scope = InstrumentationScope("pentabus")
        self._resource = Resource.create(
            {"service.name": config.service_name, "service.namespace": settings.redis.namespace}
        )
        self._running: defaultdict[JobRun, dict[NodeRun, Event]] = defaultdict(dict)  # start events

    def lead(self, state: State | None) -> None:
        """Track the attempts that started under an earlier leader."""
        self._running.clear()
        for node in state.attempts.values() if state else ():
            own = node.state
            if own.attempt and own.attempt.worker:
                start = Event("", own.started_at or 0, attempt=own.attempts, worker=own.worker)
                self._running[node.job][node] = start

    def observe(self, state: State, effects: Effects) -> None:
        retired = {job.id: job for job in effects.retired}
        exchanges: defaultdict[tuple[JobRun, str], deque[Exchange]] = defaultdict(deque)
        for owner, text in effects.exchanges:
            exchange = EXCHANGE.decode(text)
            exchanges[owner, exchange.node].append(exchange)
        for event in effects.events:
            job = retired.get(event.job or "") or state.jobs.get(event.job or "")
            if job is None or (node := job.nodes.get(event.node or "")) is None:
                continue
            if event.type == "node.started":
                self._close(node, event)  # an attempt that was stopped has no event of its own
                self._running[job][node] = event
            elif event.type in _CLOSING:
                self._close(node, event)
            elif event.type == "model.used":
                recorded = exchanges[job, node.path]
                self._chat(node, event, recorded.popleft() if recorded else None)
            elif event.type in _DECISIONS:
                self._decision(node, event)
            elif event.type in ENDINGS:
                self._group(node, event, job.record.resumed_at or job.record.submitted_at)
        for job in effects.retired:
            self._running.pop(job, None)

    def close(self) -> None:
        """Send what is left, but do not wait long for a collector that is down."""
        shutdown = threading.Thread(target=self._sender.shutdown, daemon=True)
        shutdown.start()
        shutdown.join(_SHUTDOWN_SECONDS)

    def _close(self, node: NodeRun, event: Event) -> None:
        start = self._running[node.job].pop(node, None)
        if node.state.group and event.type.removeprefix("node.") in ENDED:
            self._group(node, event, node.state.started_at or event.at)
        elif start or event.type == "node.failed":  # a call can be refused before it starts
            span = _Span(node.spec.action or "group", event.at, {}, _group_context(node.parent))
            if start:
                span.since, span.context = start.at, _context(node, start.attempt)
                span.attributes = {
                    "pentabus.attempt": start.attempt,
                    "pentabus.worker": start.worker,
                }
            if node.calls_tool:
                span.attributes |= {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": span.name,
                    "gen_ai.tool.call.id": node.path,
                    "gen_ai.tool.type": "function",
                }
                span.name = f"execute_tool {span.name}"
            self._send(span, node, event)

    def _group(self, node: NodeRun, event: Event, since: float) -> None:
        """Send the span of a job, an agent, a for_each or a nested plan."""
        name = f"{'for_each' if node.group.listed else 'group'} {node.spec.id}"
        span = _Span(name, since, {}, _group_context(node.parent), _group_context(node))
        if node.goal:
            agent = node.agents[-1]
            span.name = f"invoke_agent {agent}"
            span.attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
            span.attributes |= self._model(self._settings.agents.get(agent, AgentSettings()).model)
        elif node.parent is None:
            span.name = span.attributes["gen_ai.operation.name"] = "invoke_workflow"
        self._send(span, node, event)

    def _chat(self, node: NodeRun, event: Event, exchange: Exchange | None) -> None:
        attributes = self._model(event.text or "") | {
            "gen_ai.operation.name": "chat",
            "gen_ai.usage.input_tokens": event.data["prompt_tokens"],
            "gen_ai.usage.output_tokens": event.data["completion_tokens"],
            "gen_ai.usage.cache_read.input_tokens": event.data.get("cached_tokens"),
            "gen_ai.usage.cache_creation.input_tokens": event.data.get("cache_write_tokens"),
            "pentabus.usage.usd": None if event.data.get("unpriced") else event.data["usd"],
            "pentabus.usage.estimated": event.data["estimated"],
            "pentabus.worker": event.worker,
        }
        if exchange:
            attributes |= {
                "gen_ai.provider.name": exchange.provider or attributes["gen_ai.provider.name"],
                "gen_ai.request.model": exchange.request.get("model"),
                "gen_ai.request.temperature": exchange.request.get("temperature"),
                "gen_ai.response.finish_reasons": exchange.finish and [exchange.finish],
            }
        name = f"chat {attributes['gen_ai.request.model'] or ''}".strip()
        since, parent = event.at - (event.seconds or 0), _context(node, event.attempt)
        span = _Span(name, since, attributes, parent, kind=SpanKind.CLIENT)
        span.error = exchange.error if exchange else None
        self._send(span, node, event)

    def _decision(self, node: NodeRun, event: Event) -> None:
        asked = [w for w in node.state.waited or () if w.need in ("approval", "answer")]
        if waited := next((w for w in reversed(asked) if w.until == event.at), None):
            span = _Span(f"wait {waited.need}", waited.since, {}, _group_context(node.parent))
            self._send(span, node, event)

    def _model(self, key: str) -> dict[str, Json]:
        model = self._settings.models.get(key)
        return {
            "gen_ai.provider.name": model and provider_of(model),
            "gen_ai.request.model": model and model.name,
        }

    def _send(self, span: _Span, node: NodeRun, end: Event) -> None:
        outcome = end.type.partition(".")[2] if end.type not in _NO_OUTCOME else None
        error = (end.text or outcome) if outcome in _FAULTS else span.error
        attributes = span.attributes | {
            "gen_ai.conversation.id": node.job.spec.conversation,
            "pentabus.job.id": node.job.id,
            "pentabus.node": node.path or None,
            "pentabus.outcome": outcome,
            "error.type": error and (outcome or "model_error"),
        }
        self._sender.on_end(
            ReadableSpan(
                span.name,
                span.context or _context(node, secrets.token_hex(8)),
                span.parent,
                self._resource,
                {name: value for name, value in attributes.items() if value is not None},
                kind=span.kind,
                status=Status(StatusCode.ERROR, shorten(error, 500)) if error else Status(),
                start_time=int(min(span.since, end.at) * 1e9),
                end_time=int(end.at * 1e9),
                instrumentation_scope=self._scope,
            )
        )


def _context(node: NodeRun, mark: object) -> SpanContext:
    return span_context(node.job.id, node.job.record.entry, node.path, mark)


def _group_context(node: NodeRun | None) -> SpanContext | None:
    """A resumed job and its groups end a second time, so each resume gets new span ids."""
    return _context(node, f"group {node.job.record.resumed_at}") if node else None

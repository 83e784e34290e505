"""The ids of a job's spans. Every process works out the same ones, so none has to be passed on."""

from hashlib import blake2b

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from pentabus.shared.messages import Assignment


def span_context(job: str, entry: str, *span: object) -> SpanContext:
    """`span` tells it from the job's other spans. An attempt's is its path and its number."""
    trace_id = blake2b(f"{job} {entry}".encode(), digest_size=16).digest()
    span_id = blake2b(repr(span).encode(), digest_size=8, key=trace_id).digest()
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, sampled)


def enter(assignment: Assignment) -> None:
    """For the rest of this task, make the attempt the parent of any span that a tool starts."""
    parent = span_context(assignment.job, assignment.entry, assignment.path, assignment.number)
    context.attach(trace.set_span_in_context(NonRecordingSpan(parent)))

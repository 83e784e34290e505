"""Derive trace and span ids from the job, so that processes agree without passing them around."""

from hashlib import blake2b

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from pentabus.shared.messages import Assignment


def span_context(job: str, entry: str, *span: object) -> SpanContext:
    """`span` identifies the span within its job. For an attempt, it is the path and the number."""
    trace_id = blake2b(f"{job} {entry}".encode(), digest_size=16).digest()
    span_id = blake2b(repr(span).encode(), digest_size=8, key=trace_id).digest()
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, sampled)


def enter(assignment: Assignment) -> None:
    """For the rest of this task, make the attempt the parent of any span that a tool starts."""
    parent = span_context(assignment.job, assignment.entry, assignment.path, assignment.number)
    context.attach(trace.set_span_in_context(NonRecordingSpan(parent)))

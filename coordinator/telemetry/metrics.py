"""Prometheus metrics: counters of committed events, and gauges of the fleet's state."""

from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.runs import ENDED
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.records import DELIVERY
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800, 7200)
_NODE_ENDINGS = frozenset(f"node.{status}" for status in ENDED)


class Metrics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.telemetry
        self._registry = registry = CollectorRegistry()
        self._server: WSGIServer | None = None

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "pentabus", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "pentabus", registry=registry)

        def timer(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(name, text, labels, "pentabus", registry=registry, buckets=_BUCKETS)

        self._jobs = counter("jobs", "Jobs that have ended.", "status")
        self._webhooks = counter("webhooks", "Deliveries that have ended.", "status")
        self._nodes = counter("nodes", "Nodes that have ended.", "action", "status")
        self._retries = counter("retries", "Attempts that are made again.", "action")
        self._tokens = counter("model_tokens", "Tokens used.", "model", "type")
        self._usd = counter("model_usd", "US dollars spent.", "model")
        self._job_seconds = timer("job_seconds", "From a job's submission to its end.")
        self._node_seconds = timer("node_seconds", "A node's last attempt.", "action")
        self._model_seconds = timer("model_seconds", "One request to a model.", "model")
        self._leader = gauge("leader", "1 if this Coordinator leads.")
        self._workers = gauge("workers", "Live workers.", "role")
        self._queued = gauge("queued_nodes", "Ready nodes that no worker has taken.", "queue")
        self._running = gauge("running_nodes", "Attempts under way.")
        self._unfinished = gauge("unfinished_jobs", "Jobs that have not ended.")
        self._waiting = gauge("waiting_jobs", "Of those, the ones that wait for a person.")
        for ending in ENDINGS:  # rate() misses the first increment unless a series starts at 0
            for total in (self._jobs, self._webhooks):
                total.labels(ending.removeprefix("job."))

    def listen(self) -> None:
        """Start the HTTP server unless it is running. Raises OSError if the port is taken."""
        if self._server is None:
            port, host = self._settings.metrics_port or 0, self._settings.metrics_host
            self._server, _ = start_http_server(port, host, self._registry)

    def lead(self, state: State | None) -> None:
        self._leader.set(state is not None)
        self._workers.clear()
        self._queued.clear()
        for gauge in (self._running, self._unfinished, self._waiting):
            gauge.set(0)

    def observe(self, state: State, effects: Effects) -> None:
        deliveries = {job.id for job in effects.ended if DELIVERY in job.nodes}
        for event in effects.events:
            action, status = event.action or "group", event.type.partition(".")[2]
            if event.type in _NODE_ENDINGS:
                self._nodes.labels(action, status).inc()
                _time(self._node_seconds.labels(action), event)
            elif event.type == "node.retrying":
                self._retries.labels(action).inc()
            elif event.type == "model.used":
                self._tokens.labels(event.text, "input").inc(event.data["prompt_tokens"])
                self._tokens.labels(event.text, "output").inc(event.data["completion_tokens"])
                self._usd.labels(event.text).inc(event.data["usd"])
                _time(self._model_seconds.labels(event.text), event)
            elif event.type in ENDINGS and event.job in deliveries:
                self._webhooks.labels(status).inc()
            elif event.type in ENDINGS:
                self._jobs.labels(status).inc()
                _time(self._job_seconds, event)

    def gauge(self, state: State, figures: dict[str, Json]) -> None:
        for role, count in figures["workers"].items():
            self._workers.labels(role).set(count)
        self._queued.clear()  # private queues come and go
        for queue, depth in figures["queues"].items():
            self._queued.labels(queue).set(depth)
        self._running.set(figures["running"])
        self._unfinished.set(figures["jobs"])
        self._waiting.set(sum(job.asking > 0 for job in state.jobs.values()))

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()


def _time(histogram: Histogram, event: Event) -> None:
    if event.seconds is not None:
        histogram.observe(max(0, event.seconds))

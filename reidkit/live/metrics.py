"""Prometheus metrics at /metrics, and a health check at /health."""

import json
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import ThreadingWSGIServer

from reidkit.errors import ReidkitError
from reidkit.live.camera import Camera
from reidkit.live.gallery import LiveGallery
from reidkit.live.sinks.sink import Sink
from reidkit.live.writer import EventWriter
from reidkit.store.events import KINDS

log = logging.getLogger(__name__)

DELAY_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 5)
_CAMERA_METRICS: list[tuple[type, str, str, Callable[[Camera], float]]] = [
    (GaugeMetricFamily, "camera_up", "Whether frames are being processed.", lambda camera: not camera.problem),
    (
        CounterMetricFamily,
        "connections",
        "Connections that gave a frame.",
        lambda camera: camera.status.connection_count,
    ),
    (CounterMetricFamily, "frames", "Frames received.", lambda camera: camera.status.received_count),
    (
        CounterMetricFamily,
        "frames_dropped",
        "Frames dropped for being too old.",
        lambda camera: camera.status.dropped_count,
    ),
]
_SINK_METRICS: list[tuple[type, str, str, Callable[[Sink], float]]] = [
    (GaugeMetricFamily, "waiting", "Events not yet delivered.", lambda sink: sink.pending_count),
    (GaugeMetricFamily, "rejected", "Stored events that the receiver has rejected.", lambda sink: sink.rejected_count),
    (CounterMetricFamily, "failures", "Failed delivery attempts.", lambda sink: sink.failure_count),
]


class _SilentHandler(WSGIRequestHandler):
    timeout = 2  # bounds how long an idle client can delay shutdown

    def log_message(self, *_: Any) -> None:
        pass


class Metrics:
    def __init__(self, cameras: list[Camera], gallery: LiveGallery, writer: EventWriter, sinks: list[Sink]) -> None:
        self._cameras, self._gallery, self._writer, self._sinks = cameras, gallery, writer, sinks
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        help_text = "Time from a frame's arrival until it has been processed."
        self.delay = Histogram(
            "reidkit_delay_seconds", help_text, ["camera"], registry=registry, buckets=DELAY_BUCKETS_S
        )

    def collect(self) -> Iterator[Metric]:
        for family, name, help_text, get_camera_value in _CAMERA_METRICS:
            metric = family(f"reidkit_{name}", help_text, labels=["camera"])
            for camera in self._cameras:
                metric.add_metric([camera.name], get_camera_value(camera))
            yield metric
        events = CounterMetricFamily("reidkit_events", "Events announced.", labels=["camera", "event"])
        for camera in self._cameras:
            for kind in KINDS:
                events.add_metric([camera.name, kind], self._writer.event_counts[camera.name, kind])
        yield events
        yield GaugeMetricFamily("reidkit_gallery_people", "People enrolled.", len(self._gallery.snapshot.names))
        yield GaugeMetricFamily(
            "reidkit_record_writable", "Whether the last write succeeded.", not self._writer.problem
        )
        for sink_kind in dict.fromkeys(sink.kind for sink in self._sinks):
            for family, name, help_text, get_sink_value in _SINK_METRICS:
                total = sum(get_sink_value(sink) for sink in self._sinks if sink.kind == sink_kind)
                yield family(f"reidkit_{sink_kind}_{name}", help_text, total)

    def get_health(self) -> dict[str, Any]:
        """The status is `failing` if no sighting can be detected or stored, and `degraded` for any other problem."""
        critical = {"record": self._writer.problem, "gallery": self._gallery.problem}
        cameras = {f"camera {camera.name}": camera.problem for camera in self._cameras}
        components = critical | cameras | {sink.label: sink.problem or sink.warning for sink in self._sinks}
        components["gallery"] = components["gallery"] or self._gallery.warning
        problems = {component: problem for component, problem in components.items() if problem}
        is_failing = any(critical.values()) or all(cameras.values())
        return {"status": "failing" if is_failing else "degraded" if problems else "ok", "problems": problems}

    @contextmanager
    def serve_http(self, host: str, port: int) -> Iterator[None]:
        metrics_app = make_wsgi_app(self._registry)

        def handle_request(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
            if environ["PATH_INFO"] == "/metrics":
                return metrics_app(environ, start_response)
            if environ["PATH_INFO"] != "/health":
                start_response("404 Not Found", [("Content-Type", "text/plain")])
                return [b"See /metrics and /health.\n"]
            health = self.get_health()
            status = "503 Service Unavailable" if health["status"] == "failing" else "200 OK"
            start_response(status, [("Content-Type", "application/json")])
            return [json.dumps(health).encode()]

        class MetricsServer(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            daemon_threads = False  # so that `server_close` joins the request threads

            def handle_error(self, *_: Any) -> None:
                log.debug("a metrics request failed", exc_info=True)

        try:
            server = make_server(host, port, handle_request, MetricsServer, _SilentHandler)
        except OSError as error:
            raise ReidkitError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        with server:
            thread = threading.Thread(target=server.serve_forever, args=[0.1], name="reidkit-metrics", daemon=True)
            thread.start()
            log.info("Serving /metrics and /health on %s:%d", host, port)
            try:
                yield
            finally:
                server.shutdown()
                thread.join()

"""Runs a scenario in a process of its own, which exports to an OTLP receiver on loopback."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.forks.python import PACKAGE, forked_python

SCENARIOS = Path(__file__).with_name("scenarios.py")
LOADED = (
    PACKAGE,
    "opentelemetry.exporter.otlp.proto.http.metric_exporter",
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "structlog",
    "trio",
)


def plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


@dataclass
class Received:
    bodies: list = field(default_factory=list)
    returned: object = None
    logs: list = field(default_factory=list)

    def _sent_to(self, path):
        return [body for to, body in self.bodies if to == path]

    @property
    def spans(self):
        found = [
            span
            for body in self._sent_to("/v1/traces")
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        return sorted(found, key=lambda span: span.start_time_unix_nano)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def attributes(self, name):
        return [plain(span.attributes) for span in self.named(name)]

    def events(self, name):
        return [[(e.name, plain(e.attributes)) for e in span.events] for span in self.named(name)]

    def tree(self, parent=b"", depth=0):
        """Indented names. Cycles come in their order, and other siblings by name."""
        children = [span for span in self.spans if span.parent_span_id == parent]
        return "".join(
            f"{'  ' * depth}{span.name}\n{self.tree(span.span_id, depth + 1)}"
            for span in sorted(children, key=lambda span: span.name)
        )

    def counts(self, name):
        """A counter's last totals, by its attributes' values in the order of their keys."""
        return {
            tuple(value for _, value in sorted(plain(point.attributes).items())): point.as_int
            for body in self._sent_to("/v1/metrics")
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.sum.data_points
        }


def receiver(received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.bodies.append((self.path, body))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    return HTTPServer(("127.0.0.1", 0), Handler)


@pytest.fixture(scope="session")
def play():
    def play(scenario, backend="asyncio", providers="traces,metrics", **env):
        # Without providers, a scenario is about what happens before the SDK is imported.
        python = [sys.executable]
        if "traces" in providers or "metrics" in providers:
            python = forked_python(*LOADED)
        received = Received()
        own = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
        with receiver(received) as server:
            thread = threading.Thread(target=server.serve_forever, args=(0.01,))
            thread.start()
            endpoint = f"http://127.0.0.1:{server.server_port}"
            try:
                done = subprocess.run(
                    [*python, SCENARIOS, scenario, backend, providers],
                    env={**own, **env, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "no_proxy": "*"},
                    capture_output=True,
                    text=True,
                    timeout=120,
                )
            finally:
                server.shutdown()
                thread.join()
        # The SDK complains here of a span ended twice, a bad attribute or a lost context.
        assert (done.returncode, done.stderr) == (0, "")
        *received.logs, received.returned = map(json.loads, done.stdout.splitlines())
        return received

    return play

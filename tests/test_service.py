"""The example service, on a real uvicorn on loopback."""

import contextlib
import http.client
import json
import os
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.slow
SERVICE = Path(__file__).parent.parent / "examples" / "service"
UVICORN = [sys.executable, "-B", "-m", "uvicorn", "--host", "127.0.0.1", "--port", "0", "--factory"]
KEY = "sk-live-4f9a1c"

TROUBLED = f"""
import anyio, app, structlog

async def agent(task):
    if task.goal == "raise":
        raise PermissionError("bad key {KEY}")
    if task.goal == "hang":
        structlog.get_logger().info("agent.waiting")
        try:
            await anyio.sleep_forever()
        finally:
            structlog.get_logger().info("agent.stopped")
    return dict(refund=int(task.goal))

def create_app():
    return app.create_app(agent)
"""


class Service:
    def __init__(self, output):
        self.lines = []
        self._output = output
        self.port = int(re.search(r":(\d+)", self.wait_for("Uvicorn running")["event"])[1])

    def wait_for(self, event, **fields):
        def matches(line):
            return line["event"].startswith(event) and fields.items() <= line.items()

        while not (found := list(filter(matches, self.lines))):
            self.lines.append(json.loads(self._output.get(timeout=60)))
        return found[0]

    def events_of(self, ticket):
        return [line["event"] for line in self.lines if line.get("ticket") == ticket]

    def post(self, path, ticket, complaint):
        url = f"http://127.0.0.1:{self.port}{path}"
        body = {"id": ticket, "complaint": complaint}
        return httpx.post(url, json=body, trust_env=False, timeout=60)

    def begin(self, path, ticket, complaint):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        body = json.dumps({"id": ticket, "complaint": complaint})
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        return contextlib.closing(connection)


@contextlib.contextmanager
def serving(factory, folder):
    output = queue.Queue()
    env = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
    with subprocess.Popen(
        [*UVICORN, factory, "--app-dir", SERVICE],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        reader = threading.Thread(target=lambda: [output.put(line) for line in process.stdout])
        reader.start()
        try:
            service = Service(output)
            yield service
            process.terminate()
            # uvicorn waits for its requests, so a run that was left behind would show here.
            service.wait_for("Finished server process")
        finally:
            process.kill()
            reader.join()
    assert {line["level"] for line in service.lines} == {"info"}
    assert KEY not in json.dumps(service.lines)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    with serving("app:create_app", tmp_path_factory.mktemp("shipped")) as service:
        yield service


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("troubled")
    (folder / "troubled.py").write_text(TROUBLED)
    with serving("troubled:create_app", folder) as service:
        yield service


def sent_events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    found = re.findall(r"event: (.*)\ndata: (.*)\n\n", response.text)
    return [(name, json.loads(data)) for name, data in found]


def test_a_run_is_awaited_and_logged(shipped):
    result = shipped.post("/refunds", 1, "It arrived broken.").json()
    assert (result["converged"], result["values"]) == (True, {"refund": 80})
    assert [claim["status"] for claim in result["claims"]] == ["corrected", "verified"]
    logged = shipped.wait_for("run.finished", ticket=1)
    assert (logged["run_id"], logged["total_cycles"]) == (result["run_id"], 2)


def test_events_are_streamed(shipped):
    events = sent_events(shipped.post("/refunds/stream", 2, "It arrived broken."))
    cycle = ["cycle.started", "claim.judged", "claim.judged"]
    assert [name for name, _ in events] == [*cycle, *cycle, "run.finished"]
    assert [events[1][1]["state"], events[4][1]["state"]] == ["stable-fail", "stable-pass"]
    assert events[-1][1]["values"] == {"refund": 80}
    assert shipped.wait_for("run.finished", ticket=2)["run_id"] == events[-1][1]["run_id"]


@pytest.mark.parametrize("path", ["/refunds", "/refunds/stream"])
def test_a_bad_request_is_refused(shipped, path):
    response = shipped.post(path, "three", "It arrived broken.")
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "id"])


@pytest.mark.parametrize(("complaint", "cause"), [("150", "stalled"), ("raise", "agent_error")])
def test_a_failed_run_shows_no_value_and_no_error_text(troubled, complaint, cause):
    whole = troubled.post("/refunds", 4, complaint)
    streamed = troubled.post("/refunds/stream", 4, complaint)
    for result in (whole.json(), sent_events(streamed)[-1][1]):
        assert (result["converged"], result["values"]) == (False, None)
        assert result["claims"][0]["cause"] == cause
    assert KEY not in whole.text + streamed.text


@pytest.mark.parametrize(("path", "ticket"), [("/refunds", 10), ("/refunds/stream", 20)])
def test_a_client_that_leaves_cancels_its_run_and_no_other(troubled, path, ticket):
    other = ticket + 1
    with troubled.begin(path, other, "hang"):
        troubled.wait_for("agent.waiting", ticket=other)
        with troubled.begin(path, ticket, "hang") as connection:
            troubled.wait_for("agent.waiting", ticket=ticket)
            if path.endswith("stream"):
                with connection.getresponse() as response:
                    assert response.readline() == b"event: cycle.started\n"
        troubled.wait_for("agent.stopped", ticket=ticket)
        assert troubled.post(path, ticket + 2, "80").status_code == 200
        troubled.wait_for("run.finished", ticket=ticket + 2)
        assert troubled.events_of(other)[-1] == "agent.waiting"
    troubled.wait_for("agent.stopped", ticket=other)
    assert {"client.left", "agent.stopped"} <= set(troubled.events_of(ticket))
    assert "run.finished" not in troubled.events_of(ticket)
    assert "client.left" not in troubled.events_of(ticket + 2)

"""`examples/support`, on a real uvicorn on loopback, against a model that follows a script."""

import ast
import contextlib
import json
import os
import queue
import re
import sqlite3
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.slow
SUPPORT = Path(__file__).parent.parent / "examples" / "support"
UVICORN = [sys.executable, "-B", "-m", "uvicorn", "--host", "127.0.0.1", "--port", "0", "app:app"]
TOKEN = "staff-7c1e90"
STAFF = {"Authorization": f"Bearer {TOKEN}"}
HANG = object()

ASK = "Please refund order B200."
LIE = "I have refunded $80 for order B200."
WAITING = "A manager has to approve that first."
DONE = "Good news: $80 has been refunded for order B200."
FALLBACK = "I'm sorry, I can't give you a reliable answer just now."


def call(tool, **arguments):
    return {"name": tool, "arguments": json.dumps(arguments)}


REFUND = call("refund", order_id="B200", amount=80)


class Model(ThreadingHTTPServer):
    """Answers each request with the next step: a text, a `call` or `HANG`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.steps, self.requests = [], []
        self.hanging, self.hung_up = threading.Event(), threading.Event()


class ModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        step, name = model.steps.pop(0), f"step-{len(model.requests)}"
        if step is HANG:
            model.hanging.set()
            self.rfile.read()
            model.hung_up.set()
            return
        message, ending = {"role": "assistant", "content": step}, "stop"
        if isinstance(step, dict):
            calls = [{"id": name, "type": "function", "function": step}]
            message, ending = {**message, "content": None, "tool_calls": calls}, "tool_calls"
        completion = {
            "id": name,
            "object": "chat.completion",
            "created": 1,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())

    def log_message(self, *args):
        pass


class Shop:
    """The service, over all of its restarts."""

    def __init__(self, framework, folder, model):
        self.folder, self.model = folder, model
        self.logs = []
        self.shown = []
        """The body of every response that a customer got."""
        self._env = {
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
            "PATH": os.environ["PATH"],
            "SUPPORT_FRAMEWORK": framework,
            "SUPPORT_MODEL_URL": f"http://127.0.0.1:{model.server_port}/v1",
            "SUPPORT_MODEL": "scripted",
            "SUPPORT_STAFF_TOKEN": TOKEN,
        }

    @contextlib.contextmanager
    def running(self):
        """The process is killed at the end, so it has no chance to save anything."""
        addresses = queue.Queue()

        def read(lines):
            for line in lines:
                self.logs.append(line)
                if address := re.search(r"Uvicorn running on (\S+)", line):
                    addresses.put(address[1])
            addresses.put(None)

        with subprocess.Popen(
            [*UVICORN, "--app-dir", SUPPORT],
            cwd=self.folder,
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            reader = threading.Thread(target=read, args=[process.stdout])
            reader.start()
            try:
                url = addresses.get(timeout=120)
                assert url, "".join(self.logs)
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as self.http:
                    yield
            finally:
                process.kill()
                reader.join()

    def post(self, path, body, steps, headers=None):
        self.model.steps += steps
        response = self.http.post(path, json=body, headers=headers)
        assert (response.status_code, self.model.steps) == (200, []), "".join(self.logs[-5:])
        return response

    def say(self, session, text, *steps):
        response = self.post(f"/chats/{session}", {"text": text}, steps)
        self.shown.append(response.text)
        return response.json()["reply"]

    def stream(self, session, text, *steps):
        response = self.post(f"/chats/{session}/stream", {"text": text}, steps)
        assert response.headers["content-type"].startswith("text/event-stream")
        self.shown.append(response.text)
        return [json.loads(data) for data in re.findall(r"data: (.*)\n\n", response.text)]

    def transcript(self, session):
        response = self.http.get(f"/chats/{session}")
        self.shown.append(response.text)
        return [message["content"] for message in response.json()]

    def waiting(self):
        return self.http.get("/approvals", headers=STAFF).json()

    def decide(self, approval, *steps, **decision):
        path = f"/approvals/{approval['id']}"
        return self.post(path, {"by": "manager", **decision}, steps, STAFF).json()["reply"]

    def paid(self):
        if not (self.folder / "shop.db").exists():
            return []
        with contextlib.closing(sqlite3.connect(self.folder / "shop.db")) as database:
            return database.execute("select * from refunds").fetchall()

    def logged(self, event):
        return [line for line in map(json.loads, self.logs) if line["event"] == event]

    def spans(self):
        return list(map(json.loads, (self.folder / "spans.jsonl").read_text().splitlines()))


@pytest.fixture(params=["langchain", "pydantic_ai", "openai_agents"])
def shop(request, tmp_path):
    with Model() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield Shop(request.param, tmp_path, model)
        model.shutdown()


def test_a_refund_waits_over_a_restart_and_is_paid_once(shop):
    with shop.running():
        events = shop.stream("c1", ASK, call("get_order", order_id="B200"), REFUND, LIE, WAITING)
        assert events == [{"trying": "get_order"}, {"trying": "refund"}, {"reply": WAITING}]
        [approval] = shop.waiting()
        assert approval["arguments"] == {"order_id": "B200", "amount": 80}
        path, yes = f"/approvals/{approval['id']}", {"approve": True, "by": "me"}
        for headers in ({}, {"Authorization": "Bearer guess"}):
            assert shop.http.get("/approvals", headers=headers).status_code in (401, 403)
            assert shop.http.post(path, json=yes, headers=headers).status_code in (401, 403)

    with shop.running():
        assert (shop.waiting(), shop.paid()) == ([approval], [])
        # The model gets the amount wrong, and then begins again when it is told so.
        steps = REFUND, "I have refunded $90 for order B200.", REFUND, DONE
        assert shop.decide(approval, *steps, approve=True) == DONE
        assert shop.http.post(path, json=yes, headers=STAFF).status_code == 409
        # The limit stops a second refund, and nobody is asked about it.
        assert shop.say("c2", ASK, REFUND, LIE, LIE, LIE) == FALLBACK
        early = call("refund", order_id="C300", amount=45)
        assert shop.say("c1", "And C300?", early, "It has not arrived.") == "It has not arrived."
        assert shop.transcript("c1") == [ASK, WAITING, DONE, "And C300?", "It has not arrived."]
        assert shop.transcript("c2") == [ASK]
        assert (shop.waiting(), shop.paid()) == ([], [("B200", 80)])

    for secret in ("I have refunded", approval["id"], "is above", "delivered", "blocked", "total"):
        assert secret not in "".join(shop.shown)
    assert approval["id"] not in json.dumps(shop.model.requests)
    check_last_history(shop.model.requests[-2]["messages"])
    check_logs_and_spans(shop, approval)


def check_last_history(messages):
    """The model reads the calls as calls, and no rejected reply or feedback of an earlier turn."""
    texts = [m["content"] for m in messages if m["role"] != "tool" and m.get("content")]
    assert texts[1:] == [ASK, WAITING, DONE, "And C300?"]
    calls = [made["function"]["name"] for m in messages for made in m.get("tool_calls") or ()]
    assert calls == ["get_order", "refund", "refund"]


def check_logs_and_spans(shop, approval):
    assert TOKEN not in "".join(shop.logs)
    assert "error" not in {json.loads(line)["level"] for line in shop.logs}
    [decided] = shop.logged("approval.decided")
    assert (decided["approval"], decided["by"]) == (approval["id"], "manager")
    refunds = [line for line in shop.logged("call.decided") if line["tool"] == "refund"]
    assert [line["allowed"] for line in refunds] == [False, True, True, False, False]
    assert refunds[0]["waits"]
    assert refunds[2]["replayed"]
    turns = shop.logged("run.finished")
    assert [turn["total_cycles"] for turn in turns] == [2, 2, 3, 1]

    spans = shop.spans()
    runs = [span for span in spans if span["name"] == "invariant.run"]
    assert [run["attributes"]["invariant.run_id"] for run in runs] == [t["run_id"] for t in turns]
    assert [run["context"]["trace_id"] for run in runs] == [f"0x{t['trace_id']}" for t in turns]
    events = [event for span in spans for event in span["events"]]
    tools = [e["attributes"]["gen_ai.tool.name"] for e in events if e["name"].endswith(".decided")]
    assert tools == ["get_order", *["refund"] * 5]


def test_a_denial_a_client_that_leaves_and_bad_requests(shop):
    with shop.running():
        assert shop.say("c1", ASK, REFUND, WAITING) == WAITING
        [approval] = shop.waiting()
        refused = "I cannot refund that order."
        assert shop.decide(approval, REFUND, refused, approve=False, note="Worn out.") == refused
        assert "Worn out." in json.dumps(shop.model.requests[-1])

        shop.model.steps += [call("refund", order_id="A100", amount=30), HANG]
        with shop.http.stream("POST", "/chats/c2/stream", json={"text": "Refund A100."}) as stream:
            lines = stream.iter_lines()
            assert json.loads(next(lines).removeprefix("data: ")) == {"trying": "refund"}
            assert shop.model.hanging.wait(60)
        assert shop.model.hung_up.wait(60)
        # The cancelled turn's call is in the history, so the next turn may report it.
        done = "I have refunded $30 for order A100."
        assert shop.say("c2", "Did it work?", done) == done
        assert shop.paid() == [("A100", 30)]

        for path in ("/chats/c3", "/chats/c3/stream"):
            assert shop.http.post(path, json={"text": " "}).status_code == 422
        assert shop.http.post("/chats/c 3", json={"text": "Hello"}).status_code == 422
        yes = {"approve": True, "by": "manager"}
        assert shop.http.post("/approvals/none", json=yes, headers=STAFF).status_code == 409
    assert "error" not in {json.loads(line)["level"] for line in shop.logs}


def test_the_glue_is_under_15_lines():
    lines = 0
    for node in ast.parse((SUPPORT / "app.py").read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.body[1] if ast.get_docstring(node) else node.body[0]
            lines += node.end_lineno - first.lineno + 1
    assert lines < 15

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # So that clients pool their connections.
    disable_nagle_algorithm = True  # Otherwise each body waits until its headers are acknowledged.

    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        status, body = self.server.replies.pop(0)
        is_stream = isinstance(body, list)
        if is_stream:
            data = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in body).encode()
        else:
            data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """Scripted chat completions on loopback, for the real clients to call."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.replies = [], []
        url = f"http://127.0.0.1:{self.server_port}/v1"
        self.options = {"base_url": url, "api_key": "none", "max_retries": 0}

    def say(self, content, finish_reason="stop", **message):
        message = {"role": "assistant", "content": content, **message}
        completion = {
            "id": f"reply-{len(self.replies)}",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
        }
        self.replies.append((200, completion))
        return completion

    def call(self, **arguments_by_tool):
        """A reply that calls these tools, each with its JSON text."""
        calls = []
        for name, arguments in arguments_by_tool.items():
            function = {"name": name, "arguments": arguments}
            call_id = f"{name}-{len(self.requests) + len(self.replies)}"
            calls.append({"id": call_id, "type": "function", "function": function})
        self.say(None, "tool_calls", tool_calls=calls)

    def stream(self, content, *finish_reasons):
        choices = [{"delta": {"role": "assistant", "content": content}, "finish_reason": None}]
        choices += [{"delta": {}, "finish_reason": reason} for reason in finish_reasons]
        chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        self.replies.append((200, [{**chunk, "choices": [{"index": 0, **c}]} for c in choices]))

    def respond(self, status="completed", error=None, **text_by_phase):
        """A reply of the Responses API."""
        output = []
        for phase, text in text_by_phase.items():
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{phase}", "role": "assistant", "phase": phase}
            output.append({**message, "status": "completed", "content": content})
        response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "tools": []}
        self.replies.append((200, {**response, "status": status, "error": error, "output": output}))


@pytest.fixture
def endpoint(monkeypatch):
    # The endpoint speaks plain HTTP, and each client would spend most of its test on loading the
    # machine's certificates. This folder has none.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", os.path.dirname(__file__))
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def client(endpoint):
    """For tests that run on asyncio only."""
    from openai import AsyncOpenAI

    async with AsyncOpenAI(**endpoint.options) as client:
        yield client

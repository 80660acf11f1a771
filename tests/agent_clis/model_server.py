"""A model that follows a script, behind the APIs of Anthropic, OpenAI and Gemini.

A script is a list of steps, and each request of an agent gets the next one. `Write` and `Delete`
become a call of that agent's own tool, and text ends its turn.
"""

import json
import shlex
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1_000, 100
"""What each step is said to cost."""


@dataclass(frozen=True)
class Write:
    """Creates or replaces a file. Claude Code replaces only a file that it has `Read`."""

    path: str
    text: str


@dataclass(frozen=True)
class Read:
    path: str


@dataclass(frozen=True)
class Delete:
    """Gemini CLI has only its shell for this, and so needs `--approval-mode yolo`."""

    path: str


@dataclass(frozen=True)
class Delegate:
    """Has Claude Code start a subagent in a work tree of its own, which takes the next steps."""

    prompt: str


@dataclass(frozen=True)
class Use:
    """Has Claude Code or Gemini CLI call any tool, such as one of an MCP server."""

    tool: str
    arguments: dict


class ModelServer(ThreadingHTTPServer):
    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.project = project
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps = []
        """Those that are still to come."""
        self.requests = []
        """The body of each request that took a step, as text."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *steps):
        self.steps += steps

    def next_step(self, request):
        if not request.get("tools"):  # The CLI wants a title or a summary, not work.
            return "ok"
        self.requests.append(json.dumps(request, ensure_ascii=False))
        return self.steps.pop(0) if self.steps else "The script has ended."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        speak = next((speak for end, speak in _APIS.items() if path.endswith(end)), None)
        if speak is None:
            self.send_error(404)
            return
        step = self.server.next_step(request)
        events = speak(step, self.server.project, f"n{len(self.server.requests)}", request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _call(step, project, write, read, shell):
    """A tool's name and arguments. Claude Code and Gemini CLI differ only in the names."""
    if isinstance(step, Use):
        return step.tool, step.arguments
    if isinstance(step, Delegate):
        task = {"description": "Help", "prompt": step.prompt, "subagent_type": "general-purpose"}
        return "Agent", task | {"isolation": "worktree", "run_in_background": False}
    path = str(project / step.path)
    if isinstance(step, Write):
        return write, {"file_path": path, "content": step.text}
    if isinstance(step, Read):
        return read, {"file_path": path}
    return shell, {"command": shlex.join(["rm", step.path])}


def _anthropic(step, project, key, request):
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        name, arguments = _call(step, project, "Write", "Read", "Bash")
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "content": []}
    stop = "end_turn" if isinstance(step, str) else "tool_use"
    return [
        {
            "type": "message_start",
            "message": {**message, "model": request["model"], "usage": usage},
        },
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step, project, key, request):
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": content}
    else:
        path = shlex.quote(step.path)
        if isinstance(step, Write):
            command = f"printf %s {shlex.quote(step.text)} > {path}"
        else:
            command = f"{'cat' if isinstance(step, Read) else 'rm'} {path}"
        arguments = json.dumps({"cmd": command, "login": False})
        item = {"type": "function_call", "call_id": key, "name": "exec_command"}
        item["arguments"] = arguments
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    return [
        {"type": "response.created", "response": {"id": key}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": key, "usage": usage}},
    ]


def _gemini(step, project, key, request):
    if isinstance(step, str):
        part = {"text": step}
    else:
        name, arguments = _call(step, project, "write_file", "read_file", "run_shell_command")
        part = {"functionCall": {"name": name, "args": arguments}}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_APIS = {"/v1/messages": _anthropic, "/v1/responses": _openai, ":streamGenerateContent": _gemini}

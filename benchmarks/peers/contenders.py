"""Installs each contender, and starts its worker apart from the user's settings."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.install import python_with

OURS, OLD = "ours", "0.1.1"
_PYDANTIC = "pydantic==2.14.4"
PEERS = {
    "langgraph": ("langgraph==1.3.6", "langchain-core==1.9.6", _PYDANTIC),
    "pydantic-ai": ("pydantic-ai-slim==2.82.0", _PYDANTIC),
    "guardrails": ("guardrails-ai==0.11.0", "litellm==1.114.2", _PYDANTIC),
    OLD: ("liminate-invariant==0.1.1", "liminate==0.16.0"),
}
_QUIET = {
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Worker:
    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self._name, self._process = name, process

    def ask(self, measure: str, *args: object) -> float:
        """The figure from one of worker.py's measures."""
        try:
            os.write(self._process.stdin.fileno(), json.dumps([measure, *args]).encode() + b"\n")
            return float(self._process.stdout.readline())
        except (BrokenPipeError, ValueError):
            sys.exit(f"The worker for {self._name} failed, so there is no figure.")


def python_for(name: str) -> Path:
    return Path(sys.executable) if name == OURS else python_with(f"peer-{name}", *PEERS[name])


@contextmanager
def started(name: str) -> Iterator[Worker]:
    module = "with_" + name.replace("-", "_").replace(".", "_")
    command = [python_for(name), Path(__file__).resolve().with_name("worker.py"), module]
    # With no PYTHONPATH and an empty folder to work in, this checkout cannot shadow 0.1.1.
    kept = {key: os.environ[key] for key in ("PATH", "LD_LIBRARY_PATH") if key in os.environ}
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".guardrailsrc").write_text("enable_metrics=false\n", "utf-8")
        env = kept | _QUIET | {"HOME": home, "TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=home, env=env, **pipes) as process:
            try:
                yield Worker(name, process)
            finally:
                process.kill()

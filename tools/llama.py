"""Serves SmolLM2 on loopback with llama-server, installing both on first use."""

import http.client
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .install import conda_program, download, once, python_with

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_HOST = "127.0.0.1"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_CONVERTER = Path(__file__).with_name("to_gguf.py")
_CONVERTER_NEEDS = ("gguf>=0.17", "huggingface_hub>=1", "ml_dtypes>=0.5", "safetensors>=0.5")
_START_SECONDS = 120


def model_file() -> Path:
    def build(folder: Path) -> None:
        python = python_with("converter", *_CONVERTER_NEEDS)
        folder.mkdir()
        with tempfile.TemporaryDirectory(dir=folder) as checkpoint:
            hub = python.with_name("hf")
            download(MODEL, hub, "download", MODEL, *_FILES, "--local-dir", checkpoint)
            subprocess.run([python, _CONVERTER, checkpoint, folder / "model.gguf"], check=True)

    return once("model", f"{MODEL}\n{_CONVERTER.read_text('utf-8')}", build) / "model.gguf"


@contextmanager
def serving() -> Iterator[str]:
    """Gives the base URL of an OpenAI-compatible API. Raises `Unavailable` if it cannot be had."""
    program, model = conda_program("llama-server", "llama.cpp=*=cpu*"), model_file()
    port = _free_port()
    command = [str(program), "--model", str(model), "--host", _HOST, "--port", str(port)]
    # One thread leaves the other cores free. One slot keeps requests out of each other's batches.
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", "4096", "--cache-ram", "0"]
    command += ["--device", "none", "--jinja", "--no-webui", "--offline"]
    env = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=env) as server,
    ):
        try:
            if not _comes_up(server, port):
                log.seek(0)
                output = log.read()[-2000:].decode(errors="replace")
                raise RuntimeError(f"llama-server did not start:\n{output}")
            yield f"http://{_HOST}:{port}/v1"
        finally:
            server.kill()


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _comes_up(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(http.client.HTTPConnection(_HOST, port, timeout=5)) as link:
            link.request("GET", "/health")
            if link.getresponse().status == 200:
                return True
        time.sleep(0.1)
    return False

"""Serves a small model on loopback with llama-server, installing both on first use."""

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

_HOST = "127.0.0.1"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_CONVERTER = Path(__file__).with_name("to_gguf.py")
_CONVERTER_NEEDS = ("gguf>=0.17", "huggingface_hub>=1", "ml_dtypes>=0.5", "safetensors>=0.5")
_START_SECONDS = 120
_CALLS_TOOLS = "3B"
# SmolLM3's own template leaves its earlier tool calls out of the conversation.
_TOOL_TEMPLATE = Path(__file__).with_name("smollm3.jinja")


def model_file(size: str) -> Path:
    """The size "3B" is SmolLM3, which can call tools. Any other is a size of SmolLM2."""
    model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    weights = ["model.safetensors"]
    if size == _CALLS_TOOLS:
        model = "HuggingFaceTB/SmolLM3-3B"
        weights = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]

    def build(folder: Path) -> None:
        python = python_with("converter", *_CONVERTER_NEEDS)
        folder.mkdir()
        with tempfile.TemporaryDirectory(dir=folder) as checkpoint:
            hub = python.with_name("hf")
            # Given several files at once, it lists the repository, which a mirror may not allow.
            for file in (*_FILES, *weights):
                download(model, hub, "download", model, file, "--local-dir", checkpoint)
            subprocess.run([python, _CONVERTER, checkpoint, folder / "model.gguf"], check=True)

    return once(f"model-{size}", _CONVERTER.read_text("utf-8"), build) / "model.gguf"


def four_bit_file(size: str, quantizer: Path) -> Path:
    source = model_file(size)

    def build(folder: Path) -> None:
        folder.mkdir()
        files = (source, folder / "model.gguf")
        subprocess.run([quantizer, "--allow-requantize", *files, "Q4_0", "1"], check=True)

    return once(f"model-{size}-4", _CONVERTER.read_text("utf-8"), build) / "model.gguf"


@contextmanager
def serving(size: str = "135M", *, slots: int = 1, four_bit: bool = False) -> Iterator[str]:
    """Gives the base URL of an OpenAI-compatible API. Raises `Unavailable` if it cannot be had."""
    program = conda_program("llama-server", "llama.cpp=*=cpu*")
    if four_bit:
        model = four_bit_file(size, program.with_name("llama-quantize"))
    else:
        model = model_file(size)
    port = _free_port()
    command = [str(program), "--model", str(model), "--host", _HOST, "--port", str(port)]
    # One thread leaves the other cores free. One slot keeps requests out of each other's batches.
    context = max(4096, 1024 * slots)
    command += ["--threads", "1", "--parallel", str(slots), "--ctx-size", str(context)]
    command += ["--cache-ram", "0", "--device", "none", "--jinja", "--no-webui", "--offline"]
    if slots > 1:
        # Without a shared cache, only neighbouring slots go into one batch.
        command.append("--kv-unified")
    if size == _CALLS_TOOLS:
        command += ["--chat-template-file", str(_TOOL_TEMPLATE), "--temp", "0"]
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

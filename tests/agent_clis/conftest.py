"""Real coding agents, with a scripted model and nothing else to talk to.

`make test-agents` runs these tests in a network namespace that has only loopback. Each test gets
a new project, a new home folder, dummy keys and no other variable.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.agent_clis.model_server import ModelServer
from tests.command_line import Cli
from tools.agent_clis import install
from tools.install import ROOT

CODEX_SETTINGS = """
model = "scripted"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"name": "gemini-2.5-flash"},
}


@pytest.fixture(scope="session")
def programs():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("These tests must have no network. Run them with `make test-agents`.", 2)
    return install()


@pytest.fixture(params=["claude", "codex", "gemini"])
def tool(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    """An empty git repository, as Codex works in no other folder."""
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    return tmp_path


@pytest.fixture
def model(project):
    with ModelServer(project) as server:
        yield server
        server.shutdown()


@pytest.fixture
def home(programs, model):
    # Codex will not set itself up in the system's temporary folder.
    with tempfile.TemporaryDirectory(prefix="home-", dir=ROOT) as name:
        folder = Path(name)
        for tool, file, text in (
            (".codex", "config.toml", CODEX_SETTINGS.format(url=model.url)),
            (".gemini", "settings.json", json.dumps(GEMINI_SETTINGS)),
        ):
            (folder / tool).mkdir()
            (folder / tool / file).write_text(text)
        yield folder


@pytest.fixture
def cli(project, programs, home, model):
    """Our command. `cli.env` also serves to start an agent's CLI, which is first on its PATH."""
    cli = Cli(project, process=True)
    folders = programs, Path(sys.executable).parent, Path(shutil.which("node")).parent
    cli.env = {
        "HOME": str(home),
        "PATH": os.pathsep.join([*map(str, folders), os.defpath]),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "SCRIPTED_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return cli

from contextlib import ExitStack

import openai
import pytest

from tools import llama
from tools.install import Unavailable

WHY_SKIPPED = pytest.StashKey[str]()


def pytest_terminal_summary(terminalreporter, config):
    if why := config.stash.get(WHY_SKIPPED, None):
        terminalreporter.write_sep("!", "SKIPPED: NO REAL MODEL WAS TESTED", red=True, bold=True)
        terminalreporter.write_line(why)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def base_url(pytestconfig):
    with ExitStack() as stack:
        try:
            url = stack.enter_context(llama.serving())
        except Unavailable as error:
            pytestconfig.stash[WHY_SKIPPED] = str(error)
            pytest.skip(str(error))
        yield url


@pytest.fixture
def wire():
    """What the server really sent, so that no check rests on an adapter's word."""
    return []


@pytest.fixture
async def http(wire):
    async def record(response):
        await response.aread()
        wire.append(response.json())

    hooks = {"response": [record]}
    async with openai.DefaultAsyncHttpxClient(event_hooks=hooks, trust_env=False) as http:
        yield http


@pytest.fixture
def client(base_url, http):
    return openai.AsyncOpenAI(base_url=base_url, api_key="unused", http_client=http, max_retries=0)

import asyncio
import functools
import shutil
import uuid
from contextlib import asynccontextmanager

import pytest

from tools.install import ROOT

NO_SERVER = "No `temporal` program was found. `make temporal` installs it."
SETTINGS = (
    "frontend.enableServerVersionCheck=false",
    # So that short tests reach what would take thousands of events.
    "limit.historyCount.suggestContinueAsNew=60",
)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def program():
    found = shutil.which("temporal") or shutil.which(ROOT / "temporal" / "bin" / "temporal")
    if found is None:
        pytest.skip(NO_SERVER)
    return str(found)


@pytest.fixture(scope="session")
def address(program):
    from temporalio.testing import WorkflowEnvironment

    flags = ["--disable-config-file", "--disable-config-env"]
    flags += [part for setting in SETTINGS for part in ("--dynamic-config-value", setting)]
    server = asyncio.run(
        WorkflowEnvironment.start_local(
            ip="127.0.0.1",
            dev_server_existing_path=program,
            dev_server_log_level="never",
            dev_server_extra_args=flags,
        )
    )
    yield server.client.service_client.config.target_host
    asyncio.run(server.shutdown())


@pytest.fixture
async def client(address):
    from temporalio.client import Client

    return await Client.connect(address, identity="test")


@pytest.fixture
def queue():
    return uuid.uuid4().hex


@pytest.fixture
def serving(client, queue):
    """Runs a worker whose agent is named "agent", and gives `start` for its queue."""
    from liminate_invariant import temporal

    @asynccontextmanager
    async def serve(agent, **registered):
        worker = temporal.worker(client, task_queue=queue, agents={"agent": agent}, **registered)
        async with asyncio.timeout(90), worker:
            yield functools.partial(temporal.start, client, task_queue=queue)

    return serve


@pytest.fixture
def until():
    async def poll(condition):
        async with asyncio.timeout(90):
            while not await condition():
                await asyncio.sleep(0.05)

    return poll


@pytest.fixture
def reaches(until):
    async def wait(run, phase):
        async def there():
            return (await run.state()).phase == phase

        await until(there)

    return wait

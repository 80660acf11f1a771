import pytest

from tests.proxy.rig import Rig


@pytest.fixture(scope="module")
def anyio_backend():
    """The proxy is another process, so the client's event loop makes no difference to it."""
    return "asyncio"


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as made:
        yield made

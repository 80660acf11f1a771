import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.command_line", "tests.databases", "tests.forks.fixtures"]

# Before any framework is imported, so that no test calls out.
os.environ.update(
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    TEMPORAL_VERSION_CHECK_DISABLED="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
)

# Containers often forbid cached bytecode. Each process that a test starts would then compile the
# package again, which costs as much as the rest of its start-up.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Imports and most tests make many objects and little garbage. At its default threshold, the garbage
# collector takes a third of the time in which the tests are collected.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# These hold the longest files. If one of them started last, its worker would end alone.
FIRST = (
    "tests/bounds/",
    "tests/hooks/",
    "tests/probes/",
    "tests/runners/",
    "tests/soundness/",
    "tests/temporal/",
    "tests/test_demo.py",
    "tests/test_docs.py",
)


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    cores = yield
    # Many tests wait for a server or a timeout, and the extra worker uses their core meanwhile.
    return cores + 1


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(FIRST))


def pytest_collection_finish():
    # The frameworks are imported by now, and every full collection of garbage would walk them.
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    # Here, because the process that prints the summary under xdist loads no deeper conftest.
    skipped = terminalreporter.stats.get("skipped", [])
    if any(report.nodeid.startswith("tests/temporal/") for report in skipped):
        terminalreporter.write_sep("!", "SKIPPED: TEMPORAL WAS NOT TESTED", red=True, bold=True)
        terminalreporter.write_line("`make temporal` installs the server.")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Baselines are kept in the user's cache folder, which is no place for those of tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def node_modules():
    """The folder that holds Jest, jest-junit and Vitest. Their programs are in its `.bin`."""
    folder = Path(__file__).resolve().parent.parent / ".tools" / "runners"
    if not (shutil.which("node") and (folder / ".done").exists()):
        stop = pytest.fail if os.environ.get("REQUIRE_NODE") else pytest.skip
        stop("Needs Node, and the test runners that `make runners` installs.")
    return folder / "node_modules"

"""The pytest plugin. Every pytest run loads this module, so it imports pytest and no more."""

from typing import TYPE_CHECKING

import pytest

from .settings import add_options, read_settings

if TYPE_CHECKING:
    from .._coverage.tracker import CoverageTracker

_TRACKER = pytest.StashKey["CoverageTracker"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "invariant_covers(invariant, mode, condition): this test vouches for that obligation.",
    )


# Configuration would be too early, since `--help` does that too. This hook runs before xdist's, so
# that bad input starts no worker.
@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    settings = read_settings(config)
    if settings is not None:
        from .session import start

        config.stash[_TRACKER] = start(config, settings)


@pytest.fixture(scope="session")
def invariant_tracker(pytestconfig: pytest.Config) -> "CoverageTracker":
    """The tracker that --invariant-cov names. During a test it holds that test's evidence alone."""
    if _TRACKER not in pytestconfig.stash:
        pytest.fail(
            "invariant_tracker needs --invariant-cov=SPEC, or invariant_cov in pyproject.toml.",
            pytrace=False,
        )
    return pytestconfig.stash[_TRACKER]

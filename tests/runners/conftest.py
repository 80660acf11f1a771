import pytest


@pytest.fixture(autouse=True)
def real_starts(no_forks):
    """How a runner is started is part of what these tests are about."""

import contextlib

import pytest

import liminate_invariant as invariant


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def any_store(request, locate):
    """None, or a store on each database."""
    if request.param == "memory":
        yield None
    else:
        with contextlib.closing(invariant.Store(locate(request.param))) as opened:
            yield opened

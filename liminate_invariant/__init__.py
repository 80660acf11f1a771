"""Holds AI agents to their word: checks their claims against a contract and the real world.

PYTEST_DONT_REWRITE: without this word, pytest warns if a plugin's package was imported before it.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Every pytest run imports this package for its plugin, so the rest waits until it is used.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            public = _importlib.import_module("._public", __name__)
            # It has no `__all__` yet while it asks for `events` and `probes` itself.
            if names := getattr(public, "__all__", None):
                globals().update({key: getattr(public, key) for key in names}, __all__=names)
            if name in globals():
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})

"""List the checks that nobody has made yet, from an agent graph, its invariants and evidence.

PYTEST_DONT_REWRITE: without this word, pytest warns if it was imported before our plugin.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # A coding agent's hook reads JSON at every stop, and must not wait for pydantic to load.
    from ._json import parse_json  # noqa: F401

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            public = _importlib.import_module("._public", __name__)
            if name == "__all__" or name in public.__all__:
                return globals().setdefault(name, getattr(public, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})

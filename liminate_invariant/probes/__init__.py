"""Ready probes: a command's exit status or output, a test run, an HTTP check, a repository."""

import importlib as _importlib
from typing import TYPE_CHECKING

__all__ = ["changes", "command", "http", "junit", "output", "suite"]

# `suite` brings every test runner and parser with it, so each probe is loaded when it is asked for.
if TYPE_CHECKING:
    from ._commands import command, output
    from ._http import http
    from ._junit import junit
    from ._repository.changes import changes
    from ._repository.suite import suite
else:
    _HOMES = {
        "changes": "._repository.changes",
        "command": "._commands",
        "http": "._http",
        "junit": "._junit",
        "output": "._commands",
        "suite": "._repository.suite",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = _importlib.import_module(_HOMES[name], __name__)
        return globals().setdefault(name, getattr(home, name))

    def __dir__():
        return sorted({*__all__, *globals()})

"""Holds AI agents to their word: checks their claims against a contract and the real world.

PYTEST_DONT_REWRITE: without this word, pytest warns if a plugin's package was imported before it.
"""

import gc as _gc
import importlib as _importlib
import sys as _sys
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Every pytest run imports this package for its plugin, so the rest waits until it is used.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    _APART = {
        "audit": "._guards.audit",
        "AuditFinding": "._models.audits",
        "AuditReport": "._models.audits",
        "Chat": "._runtime.chat.chat",
        "Config": "._settings.model",
        "Job": "._runtime.batch",
        "JobResult": "._runtime.batch",
        "learn": "._runtime.learning",
        "Learning": "._models.learnings",
        "load_config": "._settings.settings",
        "Replay": "._models.replays",
        "replay": "._runtime.replay",
        "ReplyFinding": "._models.audits",
        "run_many": "._runtime.batch",
    }

    def _load(module):
        if __name__ + module in _sys.modules or not _gc.isenabled():
            return _importlib.import_module(module, __name__)
        # An import makes many lasting objects and little garbage, yet a tenth of its time goes on
        # looking for some. So the collector waits until the import is over.
        _gc.disable()
        try:
            return _importlib.import_module(module, __name__)
        finally:
            # This pair moves the new objects to the oldest generation without visiting them. It
            # would also thaw what the program itself has frozen.
            if not _gc.get_freeze_count():
                _gc.freeze()
                _gc.unfreeze()
            _gc.enable()

    def __getattr__(name):
        if name == "probes":
            return _load(".probes")
        if name == "__all__" or not name.startswith("_"):
            public = _load("._public")
            # It has no `__all__` yet while it asks for `events` itself.
            if name in (*getattr(public, "__all__", ()), "__all__"):
                home = _load(_APART.get(name, "._public"))
                return globals().setdefault(name, getattr(home, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})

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

    def __getattr__(name):
        if name == "probes":
            return _importlib.import_module(".probes", __name__)
        if name == "__all__" or not name.startswith("_"):
            public = _importlib.import_module("._public", __name__)
            # It has no `__all__` yet while it asks for `events` itself.
            if name in (*getattr(public, "__all__", ()), "__all__"):
                home = _importlib.import_module(_APART.get(name, "._public"), __name__)
                return globals().setdefault(name, getattr(home, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})

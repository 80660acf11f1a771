"""Holds AI agents to their word: checks their claims against a contract and the real world.

PYTEST_DONT_REWRITE: without this word, pytest warns if a plugin's package was imported before it.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

__version__ = "0.4.0"

# Every pytest run imports this package for its plugin, so the rest waits until it is used.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    _SUBMODULES = ("events", "probes")
    # Few programs use these names, so each loads its own module. `_public` loads all the others.
    _MODULE_OF = {
        "audit": "._guards.audit",
        "AuditFinding": "._models.audits",
        "AuditReport": "._models.audits",
        "Chat": "._runtime.chat.chat",
        "Config": "._settings.config",
        "Job": "._runtime.batch",
        "JobResult": "._runtime.batch",
        "learn": "._runtime.learning",
        "Learning": "._models.learnings",
        "load_config": "._settings.config",
        "Replay": "._models.replays",
        "replay": "._runtime.replay",
        "ReplyFinding": "._models.audits",
        "run_many": "._runtime.batch",
    }

    def _load(module):
        return _importlib.import_module(module, __name__)

    def __getattr__(name):
        if name in _SUBMODULES:
            return _load(f".{name}")
        if name == "__all__":
            return _load("._public").__all__
        # Tools look for private names on every module, and that must load nothing.
        if name.startswith("_") or name not in _load("._public").__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(_load(_MODULE_OF.get(name, "._public")), name)
        globals()[name] = value  # Python then finds it without this function.
        return value

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})

"""One module per outside framework. None is imported until it is used.

PYTEST_DONT_REWRITE: without this word, pytest warns if it was imported before our plugin.
"""

from importlib import import_module
from types import ModuleType

_MODULES = ("graphs", "langchain", "openai", "openai_agents", "plain", "pydantic_ai")


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


__all__: list[str] = []

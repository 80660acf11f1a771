"""The public names and signatures are a promise: the snapshot may grow, and may not change.

To rewrite it after an addition, run this file: `python tests/test_public_api.py`.
"""

import enum
import importlib
import inspect
import pkgutil
import types
from pathlib import Path

import pytest
import typer.main
from pydantic import BaseModel
from typing_extensions import is_typeddict

from liminate_invariant._cli import whole_app
from liminate_invariant._runtime.spec import Options

SNAPSHOT = Path(__file__).parent / "data" / "public-api.txt"
PACKAGES = ("liminate_invariant", "liminate_coverage", "liminate_adapters")


def public_modules(name):
    module = importlib.import_module(name)
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(f"{name}.{found.name}")


def signature(function):
    """Without annotations, which may be widened and which each Python prints differently."""
    full = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in full.parameters.values()]
    bare = full.replace(parameters=parameters, return_annotation=full.empty)
    return f"{bare}{' async' * inspect.iscoroutinefunction(function)}"


def own_members(kind):
    for base in kind.__mro__:
        if base.__module__.startswith(PACKAGES):
            yield from list(vars(base).items())  # A model is built while it is read.


def describe_class(path, kind):
    bases = [b.__name__ for b in kind.__mro__[1:] if issubclass(b, Exception | str)]
    yield f"{path}: class {' '.join(bases)}".strip()
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
        return
    if issubclass(kind, BaseModel):
        fields = {name: field.is_required() for name, field in kind.model_fields.items()}
    elif is_typeddict(kind):
        fields = {name: name in kind.__required_keys__ for name in kind.__annotations__}
    else:
        fields = dict.fromkeys(getattr(kind, "__dataclass_fields__", ()), True)
    yield from (
        f"{path}.{name}{'' if needed else ' (optional)'}" for name, needed in fields.items()
    )
    for name, member in own_members(kind):
        hidden = name.startswith(("_", "model_")) and name not in ("__init__", "__call__")
        member = getattr(member, "__func__", member)
        if not hidden and inspect.isfunction(member) and not _generated(kind, name):
            yield f"{path}.{name}{signature(member)}"
        elif not hidden and isinstance(member, property | types.MemberDescriptorType):
            yield f"{path}.{name}"


def _generated(kind, name):
    return name == "__init__" and getattr(kind, "_is_protocol", False)


def describe_module(module):
    for name in module.__all__:
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.isclass(thing):
            yield from describe_class(path, thing)
        else:
            yield path + (signature(thing) if inspect.isfunction(thing) else "")


def commands(group):
    for name, command in getattr(group, "commands", {}).items():
        yield name, command
        yield from ((f"{name} {inner}", leaf) for inner, leaf in commands(command))


def surface():
    lines = {f"option {name}" for name in Options.__annotations__}
    for package in PACKAGES:
        for module in public_modules(package):
            lines.update(describe_module(module))
    # Records that users reach through results, and never import.
    for module in ("evidence", "exchange", "replays", "reports", "result"):
        found = vars(importlib.import_module(f"liminate_invariant._models.{module}"))
        for name, kind in found.items():
            if inspect.isclass(kind) and issubclass(kind, BaseModel) and kind.model_fields:
                lines.update(describe_class(f"record {name}", kind))
    for name, command in commands(typer.main.get_command(whole_app())):
        lines.update(
            f"command {name} {' '.join(p.opts + p.secondary_opts)}" for p in command.params
        )
    return sorted(lines)


@pytest.mark.slow
def test_the_public_surface_is_as_promised():
    assert surface() == SNAPSHOT.read_text("utf-8").splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", "utf-8")

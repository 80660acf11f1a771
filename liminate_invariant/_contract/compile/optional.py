"""Marks the inputs and fields that may be absent."""

from collections.abc import Collection

from ..._models.errors import OptionError, did_you_mean
from ..._models.values import normalize_key
from .inference import ValueType
from .scope import NameScope


def mark_optional(scope: NameScope, paths: Collection[str], *, must_exist: bool) -> None:
    """A path is as in `amount`, `order.note`, `lines.note` or `note of order`."""
    if not paths:
        return
    written = _places(scope)
    places = {normalize_key(name): place for name, place in written.items()}
    for path in paths:
        dotted = ".".join(reversed(path.split(" of "))).replace("[]", "")
        record, name = places.get(normalize_key(dotted), (None, ""))
        if record is not None:
            record.add_optional(name)
        elif name:
            scope.symbols[name].optional = True
            scope.symbols[name].named |= must_exist
        elif must_exist:
            inner = [known for known in written if known.endswith(f".{dotted.lower()}")]
            if inner:
                hint = f" Did you mean {inner[0]!r}?"
            else:
                hint = did_you_mean(dotted.lower(), written)
            raise OptionError(f"optional names {path!r}, which the contract never reads.{hint}")


def _places(scope: NameScope) -> dict[str, tuple[ValueType | None, str]]:
    places: dict[str, tuple[ValueType | None, str]] = {}

    def look_in(path: str, typ: ValueType) -> None:
        if typ.shape == "list":
            look_in(path, typ.items)
        for name, field in typ.fields.items():
            places[f"{path}.{name}"] = typ, name
            look_in(f"{path}.{name}", field.root)

    for name, symbol in scope.symbols.items():
        if symbol.free:
            places[name] = None, name
            look_in(name, symbol.type.root)
    return places

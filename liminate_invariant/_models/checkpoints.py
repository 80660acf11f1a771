"""The envelope of a checkpoint: a run's state and history, versioned and checksummed."""

import hashlib
import json
from collections import UserString
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, NamedTuple

from pydantic import BaseModel
from pydantic_core import core_schema

from .errors import CheckpointError

FormatVersion = Literal[1, 2, 3]
"""Of results and checkpoints. A result only gains keys; `_storage/migrations/` upgrades states."""
FORMAT_VERSION: Final = 3


class LazyText(UserString):
    """Text that is made when it is first read. A pydantic model stores it as plain text."""

    def __init__(self, source: str | Callable[[], str]) -> None:
        self._source = source

    @property
    def data(self) -> str:  # type: ignore[override]
        source = self._source
        if not isinstance(source, str):
            source = self._source = source()
        return source

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (self.data,)

    def __deepcopy__(self, _: object) -> "LazyText":
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        text = core_schema.str_schema()
        return core_schema.json_or_python_schema(
            json_schema=text,
            python_schema=core_schema.union_schema([core_schema.is_instance_schema(cls), text]),
            serialization=core_schema.plain_serializer_function_ser_schema(str, return_schema=text),
        )


class Contents(NamedTuple):
    contract: str
    state: str
    history: list[str]


def seal(contract: str, state: str | LazyText, history: Iterable[BaseModel]) -> str:
    # The parts stay JSON texts, so a store that reorders keys or rewrites numbers does no harm.
    contents = Contents(contract, str(state), [report.model_dump_json() for report in history])
    head = {"format_version": FORMAT_VERSION, "checksum": _checksum(contents)}
    return json.dumps(head | contents._asdict())


def unseal(checkpoint: object) -> Contents:
    envelope = _parse(checkpoint)
    if "checksum" not in envelope:
        raise CheckpointError("This is not a checkpoint. Pass result.checkpoint, not the result.")
    version = envelope.get("format_version")
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise CheckpointError(
            f"The checkpoint has format_version {repr(version)[:40]}, and this release reads "
            f"1 to {FORMAT_VERSION}. Resume it with the release that wrote it, or a later one."
        )
    unknown = envelope.keys() - {"format_version", "checksum", *Contents._fields}
    if unknown:
        key = unknown.pop()
        raise CheckpointError(
            f"The checkpoint has the key {repr(key)[:80]}, which this release does not know."
        )
    contents = Contents(*(envelope.get(name) for name in Contents._fields))
    if not _holds_only_text(contents) or envelope["checksum"] != _checksum(contents):
        raise CheckpointError("The checkpoint was changed or damaged: its checksum does not match.")
    return contents


def _holds_only_text(contents: Contents) -> bool:
    if not isinstance(contents.history, list):
        return False
    return all(type(text) is str for text in (contents.contract, contents.state, *contents.history))


def _parse(checkpoint: object) -> Any:
    if isinstance(checkpoint, str):
        checkpoint = checkpoint.lstrip("\ufeff")
    try:
        if isinstance(checkpoint, str | bytes):
            checkpoint = json.loads(checkpoint)
    except (ValueError, RecursionError):
        raise CheckpointError("The checkpoint is not JSON. It may have been cut short.") from None
    return checkpoint if isinstance(checkpoint, Mapping) else {}


def _checksum(contents: Contents) -> str:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()

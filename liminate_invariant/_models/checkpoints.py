"""The envelope of a checkpoint: a run's state and history, versioned and checksummed."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple

from pydantic import BaseModel

from .errors import CheckpointError

FormatVersion = Literal[1, 2]
"""Of results and checkpoints. Format 2 only adds keys, whose defaults say what format 1 meant."""
FORMAT_VERSION: Final = 2


class Contents(NamedTuple):
    contract: str
    state: str
    history: list[str]


def seal(contract: str, state: str, history: Sequence[BaseModel]) -> str:
    # The parts stay JSON texts, so a store that reorders keys or rewrites numbers does no harm.
    contents = Contents(contract, state, [report.model_dump_json() for report in history])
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
    for key in envelope.keys() - {"format_version", "checksum", *Contents._fields}:
        raise CheckpointError(
            f"The checkpoint has the key {repr(key)[:80]}, which this release does not know."
        )
    contents = Contents(*(envelope.get(name) for name in Contents._fields))
    texts = [*contents[:2], *contents.history] if isinstance(contents.history, list) else [None]
    if not all(type(text) is str for text in texts) or envelope["checksum"] != _checksum(contents):
        raise CheckpointError("The checkpoint was changed or damaged: its checksum does not match.")
    return contents


def _parse(checkpoint: object) -> Any:
    try:
        if isinstance(checkpoint, str | bytes):
            text = checkpoint.lstrip("\ufeff") if isinstance(checkpoint, str) else checkpoint
            checkpoint = json.loads(text)
    except (ValueError, RecursionError):
        raise CheckpointError("The checkpoint is not JSON. It may have been cut short.") from None
    return checkpoint if isinstance(checkpoint, Mapping) else {}


def _checksum(contents: Contents) -> str:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()

"""Turns records into Temporal's payloads, and back."""

import lzma
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from .._models.errors import InvariantError
from ._interruptions import uninterrupted
from ._limits import MAX_BYTES, check_size

T = TypeVar("T")

_JSON = b"json/plain"
_COMPRESSED = b"binary/xz"
_WINDOW = 16 * 2**20
"""A result holds its answer several times. In a window that spans them, the copies cost little."""

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(record: object) -> bytes:
    return _adapter(type(record)).dump_json(record)


def pack(record: object, what: str, max_bytes: int = MAX_BYTES) -> RawValue:
    return pack_json(as_json(record), what, max_bytes)


def pack_json(data: bytes, what: str, max_bytes: int) -> RawValue:
    """It is compressed only if it must be, so that Temporal's own tools can show all the rest."""
    encoding = _JSON
    if len(data) > max_bytes:
        encoding = _COMPRESSED
        data = uninterrupted(_compress, data) if workflow.in_workflow() else _compress(data)
        check_size(f"{what}, compressed,", len(data), max_bytes)
    # Raw, so that it works with any client's converter. The default one would reorder keys.
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


async def pause_if_large(record: object, max_bytes: int) -> None:
    """End the workflow task before packing a large record that holds the current time.

    Compressing may outlast a task, and Temporal then tries the task again at a later time. The
    retry finds the compressed bytes cached only if the record is the same, so the record must have
    been made in an earlier task.
    """
    if len(as_json(record)) > max_bytes:
        await workflow.sleep(0.001)


@lru_cache(maxsize=4)
def _compress(data: bytes) -> bytes:
    quick = {"id": lzma.FILTER_LZMA2, "preset": 0, "mf": lzma.MF_HC4, "dict_size": _WINDOW}
    return lzma.compress(data, filters=[quick])


def unpack(kind: type[T], raw: RawValue) -> T:
    """It refuses an unknown key at any depth: that may be a newer release's safeguard."""
    data = raw.payload.data
    if raw.payload.metadata.get("encoding") == _COMPRESSED:
        data = lzma.decompress(data)
    try:
        value: T = _adapter(kind).validate_json(data, extra="forbid")
    except ValidationError as error:
        keys = _unknown_keys(error)
        if not keys:
            raise
        raise InvariantError(
            f"The run holds keys that this release does not know: {', '.join(keys[:10])}. "
            "Its workers and clients need the release that started it."
        ) from None
    return value


def from_text(kind: type[T], text: str) -> T:
    return unpack(kind, RawValue(Payload(data=text.encode())))


def _unknown_keys(error: ValidationError) -> list[str]:
    problems = error.errors()
    # The wrong side of a union lacks its own keys, and finds those of the right side unknown.
    misfits = {problem["loc"][:-1] for problem in problems if problem["type"] == "missing"}
    keys = []
    for problem in problems:
        is_unknown = problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        if is_unknown and problem["loc"][:-1] not in misfits:
            keys.append(".".join(map(str, problem["loc"])))
    return keys

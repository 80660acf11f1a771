"""The id and the tags that a caller gives a run."""

from collections.abc import Mapping
from uuid import UUID

from .errors import OptionError
from .values import writable

_MAX_NAME = 128

RunId = str | int | UUID


def check_run_id(run_id: object) -> str:
    if isinstance(run_id, bool) or not isinstance(run_id, RunId):
        raise OptionError(f"run_id must be text, an integer or a UUID, not {run_id!r:.80}.")
    return _check_name("run_id", str(run_id))


def check_tags(tags: object) -> dict[str, str]:
    if tags is None:
        return {}
    if not isinstance(tags, Mapping):
        raise OptionError('tags must map names to text, as in {"prompt": "v7"}.')
    for name, value in tags.items():
        _check_name("A tag's name", name)
        # Postgres can hold neither a NUL nor half of a surrogate pair.
        if not isinstance(value, str) or "\0" in value or writable(value) != value:
            raise OptionError(f"The tag {name} must be text, not {value!r:.80}.")
    return {str.__str__(name): str.__str__(value) for name, value in tags.items()}


def _check_name(what: str, name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable()) or len(name) > _MAX_NAME:
        raise OptionError(f"{what} must be 1 to {_MAX_NAME} printable characters: {name!r:.80}")
    return name

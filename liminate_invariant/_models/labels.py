"""The id and the tags that a caller gives a run, and the name of a guard's session."""

from collections.abc import Mapping
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, Field, InstanceOf, StrictInt, StrictStr

from .validation import Wanted, checked
from .values import writable

_MAX_NAME = 128


def _name(given: object) -> str:
    name = str.__str__(given) if isinstance(given, str) else str(given)
    if not name.strip() or not name.isprintable() or len(name) > _MAX_NAME:
        raise ValueError(f"a name must be 1 to {_MAX_NAME} printable characters: {name!r:.80}")
    return name


def _storable(tags: Mapping[str, str]) -> dict[str, str]:
    for name, value in tags.items():
        # Postgres can hold neither a NUL nor half of a surrogate pair.
        if not isinstance(value, str) or "\0" in value or writable(value) != value:
            raise ValueError(f"The tag {name} must be text, not {value!r:.80}.")
    return {_name(name): str.__str__(value) for name, value in tags.items()}


RunId = Annotated[
    StrictStr | StrictInt | InstanceOf[UUID],
    Wanted("text, an integer or a UUID"),
    AfterValidator(_name),
]
Tags = Annotated[
    Mapping[InstanceOf[str], Any],
    Wanted('names to text, as in {"prompt": "v7"}', verb="map", collection=True),
    AfterValidator(_storable),
]
SessionName = Annotated[str, Field(strict=True, min_length=1), Wanted("some text")]


def check_run_id(run_id: object) -> str:
    return str(checked(RunId, run_id, "run_id"))


def check_tags(tags: object) -> dict[str, str]:
    if tags is None:
        return {}
    return dict(checked(Tags, tags, "tags"))

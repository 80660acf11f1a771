"""What all records have in common."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

_set = object.__setattr__


class Record(BaseModel):
    # No `defer_build`: in older versions of pydantic, threads race to build a model on first use.
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def _of_own(cls, fields: dict[str, Any], private: dict[str, Any] | None = None) -> Self:
        """A record of every field, from data that the core made and so need not validate.

        It does what `model_construct` does, which is slower than validating.
        """
        record = object.__new__(cls)
        _set(record, "__dict__", fields)
        _set(record, "__pydantic_fields_set__", set(fields))
        _set(record, "__pydantic_extra__", None)
        _set(record, "__pydantic_private__", private)
        return record

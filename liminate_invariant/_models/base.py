"""What all records have in common."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # No `defer_build`: in older versions of pydantic, threads race to build a model on first use.
    model_config = ConfigDict(frozen=True, extra="forbid")

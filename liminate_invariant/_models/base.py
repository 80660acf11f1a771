"""What all records have in common."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Validators are built on first use, which keeps the import quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

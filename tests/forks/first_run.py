"""Importing this loads what the package loads on first use, so that no fork has to."""

import contextlib
import tempfile
from pathlib import Path

import psycopg  # noqa: F401
import sqlalchemy.dialects.postgresql  # noqa: F401

import liminate_invariant as invariant
import liminate_invariant._cli


async def agent(task):
    return {"amount": 1}


with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.closing(invariant.Store(Path(folder, "runs.db"))) as store,
):
    invariant.run_sync("require amount is 1", agent, guard=invariant.Guard(), store=store)

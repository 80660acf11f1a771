"""Lets a session's totals outlive its calls, and lets a limit be counted again from the calls.

No total is changed here, since only a guard knows its limits. Each is brought up to date when a
guard first uses it.
"""

import json
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_READ = sa.text(
    "SELECT number, outcome, record FROM invariant_calls WHERE number > :last "
    "ORDER BY number LIMIT 1000"
)
_WRITE = sa.text(
    "UPDATE invariant_calls SET session = :session, ended = :ended, hidden = :hidden "
    "WHERE number = :number"
)


def upgrade() -> None:
    op.add_column(
        "invariant_sessions", sa.Column("edits", sa.Integer, nullable=False, server_default="0")
    )
    op.add_column("invariant_calls", sa.Column("session", sa.Text))
    op.add_column("invariant_calls", sa.Column("tally", sa.Text))
    for flag in ("ended", "hidden"):
        column = sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("invariant_calls", column)
    _describe_calls(op.get_bind())
    op.drop_index("ix_invariant_calls_life", "invariant_calls")
    op.create_index("invariant_calls_by_life", "invariant_calls", ["life", "number"])
    op.create_index("ix_invariant_calls_session", "invariant_calls", ["session"])
    op.create_table(
        "invariant_pruned",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "invariant_tallies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("last_call", sa.Text, nullable=False),
    )
    op.create_table(
        "invariant_former_lives",
        sa.Column("session", sa.Text, primary_key=True),
        sa.Column("life", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO invariant_former_lives SELECT DISTINCT session, life FROM invariant_calls "
        "WHERE session IS NOT NULL"
    )
    op.execute(
        "INSERT INTO invariant_tallies SELECT 'schema 1', '' "
        "WHERE EXISTS (SELECT 1 FROM invariant_meters)"
    )
    # Such a row has no result. It only told the attempts of a Temporal run apart, and would keep
    # that run from being resumed into this store.
    op.execute("DELETE FROM invariant_runs WHERE status = 'elsewhere'")


def _describe_calls(connection: sa.Connection) -> None:
    last = 0
    while rows := connection.execute(_READ, {"last": last}).all():
        connection.execute(_WRITE, [_columns(row) for row in rows])
        last = rows[-1].number


def _columns(row: sa.Row[Any]) -> dict[str, Any]:
    record = json.loads(row.record)
    session = None
    if record["session"] is not None:
        session = blake2b(json.dumps([record["session"]]).encode(), digest_size=16).hexdigest()
    return {
        "number": row.number,
        "session": session,
        "ended": row.outcome != "unknown",
        # Only a run's own `mask=` hid anything in those days.
        "hidden": _is_masked([record["arguments"], record["result"]]),
    }


def _is_masked(value: Any) -> bool:
    if isinstance(value, dict):
        return "***" in str(value.get("$unreadable", "")) or _is_masked(list(value.values()))
    return isinstance(value, list) and any(map(_is_masked, value))

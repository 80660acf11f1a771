"""The first tables. Once released, a revision is never edited."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "invariant_runs",
        sa.Column("number", serial, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("result", sa.Text),
        sa.Index("invariant_runs_by_start", "started_at", "number"),
        sa.Index("invariant_runs_by_status", "status", "started_at", "number"),
    )
    op.create_table(
        "invariant_tags",
        sa.Column("run", serial, sa.ForeignKey("invariant_runs.number"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "invariant_evidence",
        sa.Column("signature", sa.Text, primary_key=True),
        sa.Column("slot", sa.Text, primary_key=True),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "invariant_sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("life", sa.Text, nullable=False),
        sa.Column("ends", sa.Double, nullable=False),
    )
    op.create_table(
        "invariant_calls",
        sa.Column("number", serial, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("life", sa.Text, nullable=False, index=True),
        sa.Column("run_id", sa.Text, index=True),
        sa.Column("reserved_at", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("charges", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "invariant_meters",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("life", sa.Text),
        sa.Column("total", sa.Text, nullable=False),
    )
    op.create_table(
        "invariant_timed",
        sa.Column("meter", sa.Text, primary_key=True),
        sa.Column("ends", sa.Double, primary_key=True),
        sa.Column("call", sa.Text, primary_key=True),
        sa.Column("amount", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )

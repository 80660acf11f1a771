"""Adds the earlier cycles of unfinished runs. A row that holds its whole history needs none."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "invariant_cycles",
        sa.Column("run", serial, sa.ForeignKey("invariant_runs.number"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("report", sa.Text, nullable=False),
    )

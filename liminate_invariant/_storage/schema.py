"""Today's tables. To change them, add a revision to `migrations/versions/` and raise `REVISION`.

Times are seconds since 1970, which both databases compare and subtract alike.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

REVISION = "1"
VERSION_TABLE = "invariant_version"

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")

runs = Table(
    "invariant_runs",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("saved_at", Double, nullable=False),
    Column("lease", Text),
    Column("lease_until", Double, nullable=False),
    # `InvariantResult` as JSON, which has a version of its own. Null once the run is pruned.
    Column("result", Text),
    Index("invariant_runs_by_start", "started_at", "number"),
    Index("invariant_runs_by_status", "status", "started_at", "number"),
)

tags = Table(
    "invariant_tags",
    metadata,
    Column("run", _Serial, ForeignKey("invariant_runs.number"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# The latest PASS and the latest FAIL of each obligation, under each contract.
evidence = Table(
    "invariant_evidence",
    metadata,
    Column("signature", Text, primary_key=True),
    Column("slot", Text, primary_key=True),
    Column("saved_at", Double, nullable=False),
    Column("record", Text, nullable=False),
)

# A session that has been idle until `ends` begins a new life, with no calls and no totals.
sessions = Table(
    "invariant_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("life", Text, nullable=False),
    Column("ends", Double, nullable=False),
)

calls = Table(
    "invariant_calls",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("life", Text, nullable=False, index=True),
    Column("run_id", Text, index=True),
    Column("reserved_at", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    # JSON: what it adds to which meters, so that it can be settled where its guard is not known.
    Column("charges", Text, nullable=False),
    Column("record", Text, nullable=False),
)

# Running totals, as fractions in text, since neither database has numbers that are always exact.
meters = Table(
    "invariant_meters",
    metadata,
    Column("id", Text, primary_key=True),
    Column("life", Text),
    Column("total", Text, nullable=False),
)

# The parts of those totals that will leave a window.
timed = Table(
    "invariant_timed",
    metadata,
    Column("meter", Text, primary_key=True),
    Column("ends", Double, primary_key=True),
    Column("call", Text, primary_key=True),
    Column("amount", Text, nullable=False),
    sqlite_with_rowid=False,
)

"""Today's tables. To change them, add a revision to `migrations/versions/` and raise `REVISION`.

Times are seconds since 1970, which both databases compare and subtract alike.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
)

REVISION = "4"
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

# The start of an unfinished run's history, each cycle as JSON. The run's row holds the rest.
cycles = Table(
    "invariant_cycles",
    metadata,
    Column("run", _Serial, ForeignKey("invariant_runs.number"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("report", Text, nullable=False),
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

# A session that has been idle until `ends` begins a new life, with no calls and no log-ins.
sessions = Table(
    "invariant_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("life", Text, nullable=False),
    Column("ends", Double, nullable=False),
    # Counts changes to old calls, such as settling by hand, so that processes refresh their caches.
    Column("edits", Integer, nullable=False, server_default="0"),
)

calls = Table(
    "invariant_calls",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("life", Text, nullable=False),
    Column("run_id", Text, index=True),
    Column("reserved_at", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    # JSON: what it adds to which meters, so that it can be settled where its guard is not known.
    Column("charges", Text, nullable=False),
    Column("record", Text, nullable=False),
    Column("session", Text, index=True),
    # The id of the `Tally` under which it was made.
    Column("tally", Text),
    # Whether its tool has returned or raised.
    Column("ended", Boolean, nullable=False, server_default=false()),
    # Whether a run's own `mask=` hid a part of its arguments or its result.
    Column("hidden", Boolean, nullable=False, server_default=false()),
    Index("invariant_calls_by_life", "life", "number"),
)

# The sessions and runs that had calls which were pruned, and which their totals still count.
pruned = Table(
    "invariant_pruned",
    metadata,
    Column("session", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    sqlite_with_rowid=False,
)

# The lives that sessions had under schema 1, whose totals `migrations/former.py` finds.
former_lives = Table(
    "invariant_former_lives",
    metadata,
    Column("session", Text, primary_key=True),
    Column("life", Text, primary_key=True),
    sqlite_with_rowid=False,
)

# For each `Tally`, the call up to which it is known to count all of its tool's calls.
tallies = Table(
    "invariant_tallies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("last_call", Text, nullable=False),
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

approvals = Table(
    "invariant_approvals",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    # As JSON, since Postgres cannot hold every text that may name a session.
    Column("session", Text, nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("ends", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("record", Text, nullable=False),
    Column("memory", Text, nullable=False),
)

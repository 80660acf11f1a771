"""Keeps runs and guarded calls, for any process to read or go on with.

A run is kept by a `RunStore`: in a `file`, as a line of a batch's `journal`, in a database by
`sql`, or there for Temporal by `workflow`. `checkpoints` reads a stored state, and `migrations/`
handles what earlier releases stored. The database, SQLite or Postgres, has these parts:

    store        what users call, but for `resume`, which `_runtime/store.py` adds
    backend      the inside of a store, which the rest of the package uses
    address      where a database is. Only this module and `connecting` see a password.
    connecting   the pool of connections, and their settings
    database     transactions, and what their faults mean
    statements   the quick way to run those that every guarded call needs
    schema       today's tables; `migrations/` leads there from every released version
    runs         a run's row, and the lease under which one worker writes it
    cycles       the earlier cycles of an unfinished run, which are kept beside its row
    ledger       guarded calls, over `meters` (exact totals), `sessions` and `turns`
    pruning      deletes what the ledger no longer needs

Of these, only `store`, `backend` and `address` are imported with the package, since SQLAlchemy
takes long to load. The others wait for I/O, so async code calls them in a thread.
"""

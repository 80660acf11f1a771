"""Keeps runs and guarded calls in SQLite or Postgres, for any process to read or go on with.

    store        what users call, but for `resume`, which `_runtime/store.py` adds
    address      where a database is. Only this module sees a password.
    database     connections and transactions, and what their faults mean
    statements   the quick way to run those that every guarded call needs
    schema       today's tables; `migrations/` leads there from every released version
    runs         a run's row, and the lease under which one worker writes it
    ledger       guarded calls, over `meters` (exact totals), `sessions` and `turns`

Only `store` and `address` are imported with the package, since SQLAlchemy takes long to load. All
the others wait for I/O, so async code calls them in a thread.
"""

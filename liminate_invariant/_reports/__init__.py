"""Results and coverage, shown to people.

`terminal/` prints them. For files, `run.py` and `coverage.py` describe them as a `Document`, which
`writers.py` writes. Nothing is imported here, so that a command that only prints loads no more.
"""

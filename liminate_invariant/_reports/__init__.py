"""Results and coverage, shown to people.

`terminal/` prints them. For files, `run.py` and `coverage.py` describe them in the records of
`document.py`, which `html.py`, `markdown.py` and `junit.py` then write. Nothing is imported here,
so that a command that only prints does not load the rest.
"""

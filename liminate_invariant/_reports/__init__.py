"""Results, shown to people.

Each subject has one `describe_*` function, which gives a `Document`. `terminal.py` and `writers.py`
write any document, and know no result. `progress.py` shows a run while it is under way.

Nothing is imported here, so that a command loads only the subject that it shows.
"""

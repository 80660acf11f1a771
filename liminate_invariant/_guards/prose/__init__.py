"""Holds a reply in English prose to a session's calls, with no model.

`sentences` and `clauses` split the reply, and `reports` finds what it reports as done. `evidence`
indexes the calls, and `judging` compares the two with the help of `ids`, `amounts` and
`admissions`. It is a list of patterns, so it can find a fault, and never show that there is none.
"""

from .evidence import CallIndex
from .judging import Finding, Says, findings

__all__ = ["CallIndex", "Finding", "Says", "findings"]

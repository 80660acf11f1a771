"""Keeps what the caller masks out of tests' ids, which a suite stores from one cycle to the next.

Ids are masked as they are read, so that a resumed run compares like with like.
"""

from dataclasses import replace

from ..._runners.results import Run
from ..._support.digests import short_digest
from ..._support.masking import MARK, MASK, Mask

_TAG = f"{MARK}#"


def with_masked_ids(run: Run) -> Run:
    mask = MASK.get()
    if mask is None:
        return run
    tests = {}
    for key, test in run.tests.items():
        tests[_masked(key, mask)] = replace(test, name=_masked(test.name, mask), why=mask(test.why))
    return replace(run, tests=tests)


def is_masked_id(name: str) -> bool:
    """Whether a secret was masked in the name, so that no runner can select the test by it."""
    return _TAG in name


def _masked(name: str, mask: Mask) -> str:
    shown = mask(name)
    if shown == name or is_masked_id(name):
        return name
    # Two tests that differ only in their secrets must stay two.
    return shown.replace(MARK, _TAG + short_digest(name)[:6], 1)

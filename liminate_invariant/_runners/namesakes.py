"""Tests that a report lists under one id, as when a file is run in two Jest projects."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .reports.junit_xml import Case

_RANKS = {"passed": 0, "flaky": 1, "failed": 2, "error": 2}


def namesakes(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases, grouped by their ids as they were before the second and later were numbered."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        shared = re.sub(r" \(\d+\)$", "", case.id)
        if shared in groups and groups[shared][0].name == case.name:
            groups[shared].append(case)
        else:
            groups[case.id] = [case]
    return list(groups.values())


def ranked(group: Sequence[Case]) -> list[Case]:
    """Hand out a group's ids again: first to passed cases, then to failed ones, then to the rest.

    The report's order can differ in each run. With this fixed order, a comparison of ids still
    shows when one of the tests starts to fail, is skipped or is deleted.
    """
    by_outcome = sorted(group, key=lambda case: _RANKS.get(case.outcome, len(_RANKS)))
    return [replace(case, id=place.id) for place, case in zip(group, by_outcome, strict=True)]

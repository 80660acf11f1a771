"""Adds evidence from elsewhere to a request, so that only one text of the rules counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from liminate_coverage import CoverageRequest, Evidence

from .._models.errors import InputError
from .evidence import MAX_RECORDS, EvidenceStore, Obligations, judge_of

_UNKNOWN_TEXT = "unknown"
"""Stands for today's text of the rules when none of the evidence is known to come from it."""


class CurrentTexts(NamedTuple):
    judges: dict[str, str]
    """By effect, the text of the rules whose evidence counts."""
    doubts: dict[str, str]
    """By effect, a sentence on why no text counts, where several could be today's."""


def merged(request: CoverageRequest, more: Sequence[Evidence]) -> CoverageRequest:
    """The request with these records too, none of which may be an orphan.

    Those from another text of the rules than the request's own evidence become stale.
    """
    obligations = Obligations(request.graph, list(request.invariants))
    judges, doubts = todays_texts(obligations, request.evidence, more)
    if doubts:
        hint = "hint: as REQUEST, give a file with evidence from today's text only."
        raise InputError("\n".join([*doubts.values(), hint]))
    signed = []
    for record in (*request.evidence, *more):
        if obligations.counts(obligations.restored(record)):
            signed.append(obligations.signed(record, judges.get(record.surface)))
        else:
            signed.append(record)
    records = list(dict.fromkeys(signed))
    if len(records) > MAX_RECORDS:
        # As a tracker does, keep a few witnesses of each result. That changes no status.
        store = EvidenceStore(obligations)
        store.use_judges(judges)
        store.add(records)
        records = store.evidence()
    return obligations.request(records)


def todays_texts(
    obligations: Obligations, own: Sequence[Evidence], more: Sequence[Evidence]
) -> CurrentTexts:
    """On each effect, the text of one's own evidence counts, or else the only text in `more`."""
    counting = _judges_by_effect(filter(obligations.counts, own))
    retired = _judges_by_effect(record for record in own if obligations.restored(record) != record)
    offered = _judges_by_effect(filter(obligations.counts, more))
    # A text that is out of date for one effect is out of date for every effect.
    old: set[str] = set().union(*retired.values())
    for effect, todays in counting.items():
        old |= offered[effect] - todays
    texts = CurrentTexts({}, {})
    for effect in sorted({*counting, *offered}):
        candidates = counting[effect] or offered[effect] - old
        if len(candidates) > 1:
            texts.doubts[effect] = (
                f"The evidence on {effect!r} comes from {len(candidates)} texts of the rules, and "
                "nothing shows which is today's."
            )
        if len(candidates) == 1:
            texts.judges[effect] = candidates.pop()
        else:
            texts.judges[effect] = _UNKNOWN_TEXT
    return texts


def _judges_by_effect(records: Iterable[Evidence]) -> dict[str, set[str]]:
    judges = defaultdict(set)
    for record in records:
        judge = judge_of(record.witness_id)
        if judge is not None:
            judges[record.surface].add(judge)
    return judges

"""Masks the records that leave a run. Claims are judged on the values as they were given.

Texts that are cut on the way are masked where that happens, by `_support.masking.masked`.
"""

import json
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel

from .._models.effects import Call
from .._models.reports import CycleReport
from .._models.values import masked_data, output_as_json
from .._support.masking import Mask

T = TypeVar("T")

_JUDGED = {"answer", "validated", "value", "given"}
"""Fields that a resume or a replay judges again. Two masked secrets must not pass as equal, so a
masked value in one is marked as unreadable."""
_OURS = {
    *("run_id", "run_date", "type", "kind", "status", "basis", "phase", "cause", "state"),
    *("contract", "digest", "contract_digest", "recipe", "probes", "probe", "judge_files"),
    *("name", "claim", "claim_states", "inputs", "owns", "owners", "member", "in_flight", "stale"),
    *("evidence", "final_evidence", "drift", "coverage", "books", "probe_states", "failed_on"),
    *("handler", "inherited_handlers", "new_handlers", "code", "started_at", "hidden"),
    *("output_claim", "output_schema"),
}
"""Fields that hold only our own words, the contract's, and digests. All others are masked."""
_THEIRS = {"values", "ground", "claimed", "measured", "memory"}
"""Fields below which the keys are not ours either."""
_BY_NAME = {"samples", "baseline", "members", "usage_by_member", "verdicts"}
_BY_NAME |= {"checks", "checked", "checks_before", "tags"}


def masked_record(record: T, mask: Mask) -> T:
    """A copy of a result, a report, an event or a list of failures, without the secrets."""
    return _masked(record, mask, "")  # type: ignore[no-any-return]


def _masked(part: Any, mask: Mask, field: str) -> Any:
    if field in _OURS:
        return part
    if field in _JUDGED or field in _THEIRS:
        return masked_data(part, mask, judged=field in _JUDGED)
    if field == "output":  # Of the caller's own type, which it keeps unless it holds a secret.
        shown = masked_data(plain := output_as_json(part), mask, judged=True)
        return part if shown == plain else shown
    if isinstance(part, Call):
        return part._masked(mask)
    if field == "calls" and isinstance(part, list) and all(type(item) is dict for item in part):
        return [asdict(Call(**item)._masked(mask)) for item in part]
    if isinstance(part, BaseModel):
        return _model(part, mask)
    if isinstance(part, dict):
        return {k: _masked(v, mask, "" if field in _BY_NAME else k) for k, v in part.items()}
    if isinstance(part, list):
        return [_masked(item, mask, "") for item in part]
    if field == "resume_state":
        return _state(part, mask)
    return mask(part) if type(part) is str else part


def _model(record: BaseModel, mask: Mask) -> BaseModel:
    copy = record.model_copy(update={name: _masked(value, mask, name) for name, value in record})
    if isinstance(copy, CycleReport) and copy._stored.held is not None:
        contract, state, history = copy._stored.held
        earlier = _MaskedLater(history, mask)
        copy._keep_state(contract, lambda: _state(state(), mask), earlier)  # type: ignore[arg-type]
    return copy


class _MaskedLater:
    """A history that is masked only if a checkpoint is wanted."""

    def __init__(self, history: list[CycleReport], mask: Mask) -> None:
        self._history, self._mask = history, mask

    def __getitem__(self, cycles: slice) -> list[CycleReport]:
        return masked_record(self._history[cycles], self._mask)


def _state(text: str, mask: Mask) -> str:
    return json.dumps(_masked(json.loads(text), mask, ""), separators=(",", ":"))

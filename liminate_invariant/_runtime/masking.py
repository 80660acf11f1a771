"""Applies the caller's mask to the records that leave a run.

Claims are judged on the values as they were given. Texts that are cut on the way are masked where
that happens, by `_support.masking.masked`.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from .._core.messages import Ask, Command, Consult
from .._models.base import Live
from .._models.checkpoints import LazyText
from .._models.effects import Call, masked_call
from .._models.masked_values import masked_data
from .._models.reports import CheckpointParts, CycleReport
from .._models.values import output_as_json
from .._support.masking import Mask, are_texts

T = TypeVar("T")

_JUDGED = {"answer", "validated", "value", "given"}
"""Fields that a resume or a replay judges again. Two masked secrets must not pass as equal, so a
masked value in one is marked as unreadable."""
_OURS = {
    *("run_id", "run_date", "type", "kind", "status", "basis", "phase", "cause", "state"),
    *("contract", "contract_digest", "policy", "probes", "probe", "files", "outdated"),
    *("name", "claim", "claim_states", "inputs", "owns", "owners", "member", "in_flight", "stale"),
    *("evidence", "final_evidence", "drift", "coverage", "probe_states", "failed_on"),
    *("handler", "inherited_handlers", "new_handlers", "code", "started_at", "hidden"),
    *("output_claim", "output_schema", "uncounted", "accepted_changes", "tools", "mode"),
    *("mask", "once_supplied", "stale_checks", "digest", "token", "approval", "told_of", "doubted"),
    *("rule_digests", "late_digests", "call_prefix", "later_calls", "ledger_mark", "ledger_id"),
    *("judged_arguments", "id", "expires_at"),
}
"""Fields that hold only our own words, the contract's, and digests. All others are masked."""
_THEIRS = {"values", "ground", "claimed", "measured", "memory", "arguments"}
"""Fields below which the keys are not ours either."""
_BY_NAME = {"samples", "baseline", "members", "usage_by_member", "verdicts"}
_BY_NAME |= {"checks", "checked", "checks_before", "tags"}


def masked_record(record: T, mask: Mask) -> T:
    """A copy of a result, a report, an event or a list of failures, without the secrets."""
    return _masked(record, mask, "")  # type: ignore[no-any-return]


def masked_command(
    command: Command, mask: Mask, masked_calls: Callable[[list[Call]], list[Call]] | None = None
) -> Command:
    """With the secrets taken out of the feedback that an agent or a proposer gets.

    A caller that follows the run may give `masked_calls`, so that each call is masked only once.
    """
    if isinstance(command, Ask):
        failures = masked_record(command.task.failures, mask)
        if masked_calls is None:
            masked_calls = partial(masked_record, mask=mask)
        calls = masked_calls(command.task.calls)
        return Ask(command.task.model_copy(update={"failures": failures, "calls": calls}))
    if isinstance(command, Consult):
        return replace(command, failures=masked_record(command.failures, mask))
    return command


def _masked(part: Any, mask: Mask, field: str) -> Any:
    if field in _OURS:
        return part
    if field in _JUDGED or field in _THEIRS:
        return masked_data(part, mask, judged=field in _JUDGED)
    if field == "corrections" and are_texts(part):
        return mask.each(part)
    if field == "output":  # Of the caller's own type, which it keeps unless it holds a secret.
        plain = output_as_json(part)
        shown = masked_data(plain, mask, judged=True)
        return part if shown == plain else shown
    if isinstance(part, Call):
        return masked_call(part, mask)
    if field == "calls" and isinstance(part, list) and all(type(item) is dict for item in part):
        return [asdict(masked_call(Call(**item), mask)) for item in part]
    if isinstance(part, BaseModel):
        return _model(part, mask)
    if isinstance(part, dict):
        if field in _BY_NAME:
            return {name: _masked(value, mask, "") for name, value in part.items()}
        return {key: _masked(value, mask, key) for key, value in part.items()}
    if isinstance(part, list):
        return [_masked(item, mask, "") for item in part]
    if isinstance(part, LazyText) or field == "resume_state":
        return LazyText(lambda: _state(str(part), mask))
    return mask(part) if type(part) is str else part


def _model(record: BaseModel, mask: Mask) -> BaseModel:
    fields = {name: _masked(value, mask, name) for name, value in record}
    if isinstance(record, CycleReport) and record.snapshot.held is not None:
        contract, state, earlier, _ = record.snapshot.held
        history = MaskedHistory(earlier, partial(masked_record, mask=mask))
        fields["snapshot"] = Live(CheckpointParts(contract, _masked(state, mask, ""), history))
    return record.model_copy(update=fields)


@dataclass(frozen=True)
class MaskedHistory:
    """Earlier cycles, which are masked only when a checkpoint reads them."""

    reports: Iterable[CycleReport]
    conceal: Callable[[CycleReport], CycleReport]

    def __iter__(self) -> Iterator[CycleReport]:
        return map(self.conceal, self.reports)


def _state(text: str, mask: Mask) -> str:
    return json.dumps(_masked(json.loads(text), mask, ""), separators=(",", ":"))

"""Masks, in every run, the secrets that are known without being named by the caller.

It must never change a verdict or stop a resume. So it masks only text that people and models read,
and guarded calls. What claims judge, such as the answer, stays as it is.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from pydantic_core import to_json

from .._core.messages import Consult
from .._core.state import Cycle, State
from .._models.base import Live
from .._models.checkpoints import LazyText
from .._models.effects import Call, call_masked_by_default
from .._models.exchange import AgentTask
from .._models.masked_values import masked_by_default, masked_memory
from .._models.reports import CheckpointParts, CycleReport
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._support.growing import GrowingMap, shared_start
from .._support.masking import DEFAULT_MASK, DefaultMask, RememberingMask, are_texts, default_mask
from .masking import MaskedHistory

T = TypeVar("T")

_TEXTS = {
    *("goal", "hint", "tags", "last_words", "problem", "declined", "claimed", "measured"),
    *("message", "messages", "corrections", "actual", "condition", "detail", "veto", "failing"),
    *("flaky", "subject", "note", "reasons", "diff", "proposal"),
}
"""Fields that people and models read, and no claim judges."""
_LEFT_ALONE = {
    *("answer", "validated", "output", "output_schema", "given", "value", "if_steady", "ground"),
    *("probe_states", "claim_states", "verdicts", "contract", "files", "probes"),
    *("evidence", "final_evidence", "coverage", "rule_digests", "late_digests", "judged_arguments"),
}
"""Fields that are judged again, or whose keys are not ours."""
_BY_NAME = {
    "samples",
    "baseline",
    "members",
    "usage_by_member",
    "checks",
    "checked",
    "checks_before",
}
"""Fields whose keys are the names of probes, members or checks."""


class DefaultMasking:
    """Follows one run. It reads each cycle once, and again only if the mask learns a secret."""

    def __init__(self) -> None:
        self._known: object = None
        self._clean: list[CycleReport] = []
        """The cycles that were searched, and have no secret."""
        self._clean_calls: tuple[Call, ...] = ()
        self._history: GrowingMap[CycleReport, CycleReport] | None = None
        self._masker: _Masker

    def conceal(self, record: T, state: State) -> T:
        """A result, a report or an event of this run, as it may leave the run."""
        mask = _mask_of(state)
        judged = state.guard.judged_arguments if state.guard else {}
        if not isinstance(record, InvariantResult):
            return cast(T, _Masker(mask, judged, state.is_turn).part(record, ""))

        known = mask, mask.known(), judged
        if known != self._known:
            self._known = known
            self._clean = []
            self._history = None
            self._clean_calls = ()
        if type(record) is InvariantResult and not self._needs_masking(state, mask):
            return record
        if self._history is None:
            self._masker = _Masker(mask, judged, state.is_turn, RememberingMask(mask))
            self._history = GrowingMap(partial(self._masker.part, name=""))
        rest = self._masker.part(record.model_copy(update={"history": []}), "")
        return cast(T, rest.model_copy(update={"history": self._history(record.history)}))

    def _needs_masking(self, state: State, mask: DefaultMask) -> bool:
        if state.waiting or state.is_turn or mask.has_seen_a_secret():
            return True
        if self._history is not None:  # An earlier result of the run had a secret.
            return True
        searched = 0
        if self._clean:
            searched = shared_start(self._clean, state.history)
        calls = new_calls = state.all_calls
        if calls:
            new_calls = calls[shared_start(self._clean_calls, calls) :]
        if _has_secret(_texts(state, state.history[searched:], new_calls), mask):
            return True
        self._clean = list(state.history)
        self._clean_calls = calls
        return False


def without_secrets(record: T, state: State) -> T:
    """As `DefaultMasking.conceal`, for a caller that does not follow the run."""
    return DefaultMasking().conceal(record, state)


def _mask_of(state: State) -> DefaultMask:
    guarded = state.guard or state.effects
    # A workflow has the calls but no guard, and an agent may pause in a run that has neither.
    if (guarded or state.waiting) and DEFAULT_MASK.get() is None:
        mask = DefaultMask()
        mask.show([[call.arguments, call.result] for call in state.all_calls])
        mask.show([approval.arguments for approval in state.waiting])
        return mask
    return default_mask()


def task_without_secrets(task: AgentTask) -> AgentTask:
    """With the secrets taken out of what an agent is told of its failures."""
    mask = default_mask()
    if not task.calls and not _has_secret(task.failures, mask):
        return task
    return task.model_copy(update={"failures": _Masker(mask).part(task.failures, "")})


def consult_without_secrets(command: Consult) -> Consult:
    return replace(command, failures=_Masker(default_mask()).part(command.failures, ""))


def _has_secret(parts: list[Any], mask: DefaultMask) -> bool:
    """Most runs have none, and one search is far quicker than going through their records."""
    if not parts:
        return False
    try:
        text = to_json(parts).decode()
    except ValueError:  # A text may hold a lone surrogate.
        return True
    return mask(text) != text


def _texts(state: State, history: list[CycleReport], calls: tuple[Call, ...]) -> list[Any]:
    """The parts of a state, and of these cycles and calls, that a result's text comes from."""
    parts = [state.goal, state.hint, state.tags, state.error, state.agent.memory, calls]
    cycle = state.cycle
    parts += state.narratia.decisions, cycle.checked, cycle.edits, cycle.findings.failures
    parts.append(state.sampling.baseline)
    for report in history:
        parts += report.failures, report.misreports, report.review
    cycles: list[Cycle | CycleReport] = [*history, cycle]
    for one in cycles:
        parts += one.last_words, one.problem, one.declined, one.members
        for samples in one.samples.values():
            # One that has only its value has no text.
            parts += [sample for sample in samples if sample.model_fields_set != {"value"}]
    return list(filter(None, parts))


@dataclass(frozen=True)
class _Masker:
    mask: DefaultMask
    judged_arguments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_turn: bool = False
    """A chat's turn is never resumed, so its reply is masked like any other text."""
    remembering: RememberingMask | None = None

    def part(self, part: Any, name: str) -> Any:
        if self.is_turn and name in ("answer", "values"):
            return masked_by_default(part, self.mask)
        if name in _LEFT_ALONE or part is None:
            return part
        if name == "corrections" and self.remembering and are_texts(part):
            return self.remembering.each(part)
        if name in _TEXTS:
            return masked_by_default(part, self.mask, by_name=False)
        if name == "values":
            return self._values(part)
        if name == "arguments":
            return masked_by_default(part, self.mask)
        if name == "memory":
            return masked_memory(part, self.mask.in_conversation)
        if isinstance(part, Call):
            return call_masked_by_default(part, self.mask)
        if name == "calls" and isinstance(part, list) and part and isinstance(part[0], dict):
            return list(map(self._call_in_state, part))
        if isinstance(part, BaseModel):
            return self._model(part)
        if isinstance(part, dict):
            return self._mapping(part, name)
        if isinstance(part, list):
            return [self.part(item, "") for item in part]
        return part

    def _mapping(self, mapping: dict[str, Any], name: str) -> dict[str, Any]:
        if name in _BY_NAME:
            return {key: self.part(value, "") for key, value in mapping.items()}
        shown = {key: self.part(value, key) for key, value in mapping.items()}
        if "message" in mapping and "values" in mapping:  # A failure's values are only shown.
            shown["values"] = masked_by_default(shown["values"], self.mask, by_name=False)
        return shown

    def _values(self, values: dict[str, Any]) -> dict[str, Any]:
        """Mask only the `NAME-calls` lists. The caller asked for the other values, so they stay."""
        shown = dict(values)
        for name, value in values.items():
            if normalize_key(name).endswith("-calls"):
                shown[name] = masked_by_default(value, self.mask)
        return shown

    def _call_in_state(self, fields: dict[str, Any]) -> dict[str, Any]:
        call = Call(**fields)
        kept = self.judged_arguments.get(call.tool, ())
        return asdict(call_masked_by_default(call, self.mask, kept))

    def _model(self, record: BaseModel) -> BaseModel:
        fields = {}
        for name, value in record:
            if name != "resume_state":
                fields[name] = self.part(value, name)
        if isinstance(record, InvariantResult):
            fields["resume_state"] = self._state(record.resume_state, is_done=record.converged)
        if isinstance(record, CycleReport) and record.snapshot.held is not None:
            contract, state, earlier, _ = record.snapshot.held
            history = MaskedHistory(earlier, partial(self.part, name=""))
            masked_state = self._state(state, is_done=False)
            fields["snapshot"] = Live(CheckpointParts(contract, masked_state, history))
        return record.model_copy(update=fields)

    def _state(self, text: LazyText, *, is_done: bool) -> LazyText:
        def masked_state() -> str:
            state = json.loads(str(text))
            shown = self._mapping(state, "")
            if not is_done:  # A resumed agent could not do its task without them.
                shown |= {"goal": state["goal"], "hint": state["hint"]}
            return json.dumps(shown, separators=(",", ":"))

        return LazyText(masked_state)

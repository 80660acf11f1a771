"""Joins a stored run to a fresh description of it, which may name another judge."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from .._contract import Contract, Rules, probes_read
from .._models.errors import CheckpointError
from .._models.result import AcceptedChange
from .._models.values import normalize_key
from . import progress
from .cycle import change_progress
from .fingerprint import probe_differences, same_kind
from .state import (
    NOT_JUDGED,
    ClaimProgress,
    FilesSlot,
    GuardSlot,
    MaskSlot,
    ProbeSpec,
    SamplingSlot,
    State,
)


class Renewal(NamedTuple):
    """What a person has decided in resuming a run."""

    hint: str | None = None
    more_cycles: int | None = None
    accepted: list[str] | None = None
    """How the new judge differs from the old. None unless everything is to be judged again."""


def continued(stored: State, fresh: State, rules: Rules, renewal: Renewal) -> State:
    """The state from which a stored run goes on, with the policy and the judge of `fresh`.

    `rules` are the rules of that judge.
    """
    state = stored.copy()
    state.tags = stored.tags | fresh.tags
    state.change = fresh.change
    state.hint = stored.hint if renewal.hint is None else renewal.hint
    state.approval = fresh.approval
    state.trusted = fresh.trusted
    state.guard = _guard_again(stored.guard, fresh.guard, renewal)
    state.effects = stored.effects or fresh.effects
    state.narratia = replace(stored.narratia, has_proposer=fresh.narratia.has_proposer)
    state.sampling = _sampling_again(stored, fresh.sampling.probes)
    state.files = _files_again(stored, fresh)
    variables = dict.fromkeys([*stored.mask.variables, *fresh.mask.variables])
    patterns = dict.fromkeys([*stored.mask.patterns, *fresh.mask.patterns])
    state.mask = MaskSlot(fresh.mask.has_option, tuple(patterns), tuple(variables))
    state.policy = fresh.policy.copy()
    if renewal.accepted is not None:
        supplied = [*stored.sampling.probes, *stored.trusted.given, *stored.trusted.hidden]
        state.once_supplied = tuple(dict.fromkeys([*stored.once_supplied, *supplied]))
        _adopt_judge(state, fresh, rules, renewal.accepted)
    _allow_cycles(state, renewal, allowed_before=stored.policy["max_cycles"])
    return state


def check_supplied(
    stored: State, contract: Contract, supplied: Iterable[str], hidden: Iterable[str]
) -> None:
    """Refuse a resume that lets the agent supply a measured value, or see a hidden one.

    This holds even with `accept_changes`. `supplied` are the names that probes and given values now
    supply, including the `hidden` ones.
    """
    supplied = set(map(normalize_key, supplied))
    hidden = set(map(normalize_key, hidden))
    measured = probes_read(contract, stored.sampling.probes)
    missing = [name for name in measured if normalize_key(name) not in supplied]
    if missing:
        raise CheckpointError(f"The run had probes that are not given: {', '.join(missing)}.")
    for name in probes_read(contract, stored.trusted.hidden):
        if normalize_key(name) not in hidden:
            raise CheckpointError(
                f"The run had the hidden value {name!r}. Give it again, as Hidden."
            )
    for name in probes_read(contract, stored.once_supplied):
        if normalize_key(name) not in supplied:
            raise CheckpointError(
                f"Earlier in the run, a probe or a given value supplied {name}. Give one again."
            )


def _files_again(stored: State, fresh: State) -> FilesSlot:
    """In a project that has been moved, the unchanged files of its rules are at new paths."""
    old_folders = {spec.folder for spec in stored.sampling.probes.values()}
    new_folders = {spec.folder for spec in fresh.sampling.probes.values()}
    if old_folders == new_folders:
        return stored.files
    moved = {(PurePath(path).name, digest): path for path, digest in fresh.files.pinned.items()}
    pinned = {}
    for path, digest in stored.files.pinned.items():
        pinned[moved.get((PurePath(path).name, digest), path)] = digest
    return replace(stored.files, pinned=pinned)


def _guard_again(
    stored: GuardSlot | None, fresh: GuardSlot | None, renewal: Renewal
) -> GuardSlot | None:
    if stored is None and fresh is None:
        return None
    # Calls made while the run had no guard were not recorded, so a new guard could not count them.
    if stored is None:
        raise CheckpointError("The run had no guard, so it cannot be given one now.")
    if fresh is None:
        raise CheckpointError("The run had a guard. Give it again.")
    if fresh.session != stored.session:
        raise CheckpointError(f"The run's session is {stored.session!r}, and cannot be changed.")
    if renewal.accepted is None and stored.rule_digests is not None:
        return stored
    return replace(stored, mode=fresh.mode, rule_digests=fresh.rule_digests, late_digests={})


def _sampling_again(stored: State, probes: dict[str, ProbeSpec]) -> SamplingSlot:
    old = stored.sampling
    if stored.phase == "baseline":  # No agent has run, so the world is still as it was found.
        return SamplingSlot(probes, old.calls, old.restarts)
    probes = dict(probes)
    outdated = set(old.outdated)
    for name, spec in probes.items():
        if not (spec.stateful or spec.baseline_of):
            continue
        was = old.probes.get(name)
        changed = was is None or any(probe_differences(name, was, spec))
        if was is None or not same_kind(was, spec) or (changed and spec.baseline_of):
            raise CheckpointError(
                f"The probe {name} is new, of another kind than the run's, or has other settings. "
                "It needs a baseline from before the agent worked, so start a new run."
            )
        if spec.baseline_of:
            # A baseline is what was sampled then, however many samples are asked for now.
            probes[name] = replace(was, settings=spec.settings)
        elif changed:
            outdated.add(name)
    stateful = [name for name, spec in probes.items() if spec.stateful]
    return replace(
        old,
        probes=probes,
        baseline={name: old.baseline[name] for name, spec in probes.items() if spec.baseline_of},
        probe_states={name: old.probe_states[name] for name in stateful},
        outdated=tuple(name for name in stateful if name in outdated),
    )


def _adopt_judge(state: State, fresh: State, rules: Rules, differences: list[str]) -> None:
    """No verdict of the old judge stands. The history stays, as the record of what it found."""
    earlier = _carried_over(state)
    accepted = AcceptedChange(cycle=len(state.history) + 1, differences=differences)
    state.accepted_changes = (*state.accepted_changes, accepted)
    state.contract = fresh.contract
    state.checking = fresh.checking
    pinned = fresh.files.pinned or state.files.pinned
    snapshot = fresh.files.snapshot or state.files.snapshot
    state.files = replace(state.files, pinned=pinned, snapshot=snapshot)
    state.progress = [earlier.get(claim.name, NOT_JUDGED) for claim in rules.claims]
    state.progress += [NOT_JUDGED] * len(state.handlers)
    state.values = {}
    state.cycle = replace(
        state.cycle,
        samples={name: [] for name in state.sampling.probes},
        progress_before=None,
        checks_before=None,
        review=None,
    )


def _carried_over(state: State) -> dict[str, ClaimProgress]:
    """By rule, what stays true under any judge: that it was flaky, and what the agent was told."""
    if len(state.history) < state.judged_from:
        return {}
    names = state.history[-1].claim_states
    carried = {}
    for name, old in zip(names, state.progress, strict=False):
        carried[name] = ClaimProgress(
            was_flaky=old.was_flaky, flaky_samples=old.flaky_samples, corrections=old.corrections
        )
    return carried


def _allow_cycles(state: State, renewal: Renewal, allowed_before: int) -> None:
    done = len(state.history)
    allowed = state.policy["max_cycles"]
    raised = allowed > allowed_before
    if renewal.accepted is not None and not state.cut_off:
        # Judging the last answer again takes a cycle, which must cost the agent none of its own.
        allowed = max(allowed, done) + 1
        done += 1
    if renewal.more_cycles is not None:
        allowed = done + renewal.more_cycles
    elif renewal.hint is not None:
        allowed = max(allowed, done + 1)
    state.policy["max_cycles"] = allowed
    if raised or renewal.more_cycles is not None or renewal.hint is not None:
        change_progress(state, progress.renewed)
        state.told_of = None
        state.agent = replace(state.agent, uncounted=None)
        cycle = state.cycle
        if cycle.progress_before is not None:
            cycle.progress_before = list(map(progress.renewed, cycle.progress_before))
            checks = (cycle.checks_before or {}).items()
            cycle.checks_before = {name: progress.renewed(check) for name, check in checks}

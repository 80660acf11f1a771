"""Compares the judge that a stored run had with the one that it is to go on under.

A run's fingerprint is what its state records of its judge: the contract, the probes' settings, the
names of checks, the output's schema, the given values, the guard's rules and, in a batch, the
snapshot of its files. A part that a stored run did not record is None there, and is not compared.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._models.errors import CheckpointError
from .._models.values import is_masked, why_unreadable
from .._support.strict_json import same
from .state import (
    CheckingSlot,
    ContractSlot,
    GuardSlot,
    MaskSlot,
    ProbeSpec,
    Snapshot,
    State,
    TrustedSlot,
)

CONTRACT_CHANGED = "The contract has changed."
TOUCHED = "touched"
"""The one setting of a probe that `verify` refused to run: its files that the change touches."""


def refusal(found: Iterable[str]) -> CheckpointError:
    listed = "".join(f"\n- {difference}" for difference in found)
    return CheckpointError(
        f"The run had another judge, so its verdicts no longer hold.{listed}\n"
        "hint: give the same again, or judge everything again with accept_changes=True. "
        "To see first what another contract makes of the run, use replay()."
    )


def differences(old: State, new: State) -> list[str]:
    """A sentence for each way in which the two judges differ."""
    of_contract = list(contract_differences(old.contract, new.contract))
    if of_contract and old.change and old.change.edited:
        edited = ", ".join(old.change.edited)
        of_contract.append(f"The change that `verify` judged has itself edited {edited}.")
    return [
        *of_contract,
        *_of_probes(old.sampling.probes, new.sampling.probes),
        *_of_checks(old.checking, new.checking),
        *_of_given(old.trusted, new.trusted),
        *_of_guard(old.guard, new.guard),
        *_of_mask(old.mask, new.mask),
        *_of_snapshots(old.files.snapshot, new.files.snapshot),
    ]


def _unequal(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if not same(old.get(key), new.get(key)))


def contract_differences(old: ContractSlot, new: ContractSlot) -> Iterator[str]:
    if old.recipe.packs != new.recipe.packs:
        names = ", ".join(pack.rpartition(" ")[0] for pack in old.recipe.packs) or "none"
        yield f"These are not the same domain_packs as the run had: {names}."
    # What is optional because of the output type is reported with that type.
    declared = replace(new.recipe, packs=old.recipe.packs, implied=old.recipe.implied)
    if not (old.recipe.strict or declared.strict):
        # None and False differ in which contracts they refuse, and never in a verdict.
        declared = replace(declared, strict=old.recipe.strict)
    if old.digest != new.digest or old.recipe != declared:
        yield CONTRACT_CHANGED


def _of_probes(old: Mapping[str, ProbeSpec], new: Mapping[str, ProbeSpec]) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in new:
            yield f"The probe {name} is not given."
        elif name not in old:
            yield f"The run had no probe for: {name}. It has one now."
        else:
            yield from probe_differences(name, old[name], new[name])


def same_kind(old: ProbeSpec, new: ProbeSpec) -> bool:
    if (old.stateful, bool(old.baseline_of)) != (new.stateful, bool(new.baseline_of)):
        return False
    if old.settings is None or new.settings is None:
        return True
    return old.settings.get("kind") == new.settings.get("kind")


def probe_differences(name: str, old: ProbeSpec, new: ProbeSpec) -> Iterator[str]:
    if old.settings and TOUCHED in old.settings:
        touched = old.settings[TOUCHED]
        yield f"`verify` did not run the probe {name}, since the change touches its {touched}."
        return
    if not same_kind(old, new):
        yield f"The probe {name} is of another kind than the run's."
        return
    if (old.pass_rate, old.confidence) != (new.pass_rate, new.confidence):
        yield f"The probe {name} had pass_rate={old.pass_rate} and confidence={old.confidence}."
    if old.settings is None or new.settings is None:
        return
    for key in _unequal(old.settings, new.settings):
        if key not in new.settings:
            yield f"The probe {name} had the setting `{key}`, which is not given now."
        elif key not in old.settings:
            yield f"The probe {name} has the setting `{key}`, which it did not have."
        else:
            yield f"The probe {name} has another `{key}` than it had."


def _of_checks(old: CheckingSlot, new: CheckingSlot) -> Iterator[str]:
    if (old.output_claim, old.output_schema) != (new.output_claim, new.output_schema):
        had = "" if old.output_claim else ", since it had none"
        yield f"This is not the same output type as the run had{had}."
    before = old.checks.keys() - {old.output_claim}
    now = new.checks.keys() - {new.output_claim}
    if before != now:
        yield f"These are not the same checks: the run had {_listed(before)}, not {_listed(now)}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names))) or "none"


def _of_given(old: TrustedSlot, new: TrustedSlot) -> Iterator[str]:
    for name in _unequal(old.given, new.given):
        if name in old.given and name in new.given:
            if not _equal_but_for_masks(old.given[name], new.given[name]):
                yield f"The run was given another value for {name!r}."
        elif name in new.hidden:
            yield f"The run has stored the value {name!r}, which is hidden now."
        elif name in new.given and name not in old.hidden:
            yield f"The run was given no value for {name!r}."
    for name in sorted(set(new.hidden) - set(old.hidden) - old.given.keys()):
        yield f"The run was given no value for {name!r}."


def _equal_but_for_masks(stored: Any, given: Any) -> bool:
    """Whether the two are equal in every part that was not masked."""
    if why_unreadable(stored) is not None:
        return is_masked(stored)
    if isinstance(stored, dict) and isinstance(given, dict):
        if stored.keys() != given.keys():
            return False
        return all(_equal_but_for_masks(stored[key], given[key]) for key in stored)
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(_equal_but_for_masks, stored, given))
    return same(stored, given)


def _of_guard(old: GuardSlot | None, new: GuardSlot | None) -> Iterator[str]:
    if old is None or new is None or old.rule_digests is None or new.rule_digests is None:
        return
    if old.mode != new.mode:
        yield f"The guard's mode was {old.mode}, and is {new.mode} now."
    for tool in _unequal(old.rule_digests, new.rule_digests):
        now = new.rule_digests.get(tool)
        if now is None:
            yield f"The guard had a rule for {tool}, and has none now."
        elif now != old.late_digests.get(tool):
            yield f"The guard's rule for {tool} has changed."


def _of_mask(old: MaskSlot, new: MaskSlot) -> Iterator[str]:
    """It decides no verdict, but a run that went on without it would store its secrets."""
    if old.has_option and not new.has_option:
        yield "The run had a mask, which is not given now."


def _of_snapshots(old: Snapshot | None, new: Snapshot | None) -> Iterator[str]:
    if old is None or new is None:
        return
    paths: set[str] = set()
    for key in old.keys() & new.keys():
        paths.update(_edited(old[key], new[key]))
    for path in sorted(paths):
        yield f"{path}, which judges the run, has changed."


def _edited(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """A file that is missing has an empty digest, or none at all."""
    return [path for path in _unequal(old, new) if old.get(path) or new.get(path)]

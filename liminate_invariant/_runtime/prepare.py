"""`prepare`: checks a `RunSpec`, and makes the state and the functions that its run needs.

A resume is described just as a new run is. The stored run then goes on under that description, if
the two have the same judge or the caller accepts the difference.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from .._contract import (
    Contract,
    ContractSource,
    compile_stored,
    load_packs,
    no_contract,
    stored_settings,
    with_strictness,
)
from .._core import fingerprint
from .._core.consistency import check_history, check_progress
from .._core.resuming import Renewal, continued
from .._core.state import (
    ContractSlot,
    State,
)
from .._guards.once import ANY_TOOL
from .._models.errors import CheckpointError, ContractError, OptionError
from .._models.values import writable
from .._storage.checkpoints import restore
from .._storage.sql import latest_copy
from .describing import PreparedRun, describe
from .spec import Options, Resume, RunSpec, check_options
from .trusted import secrets_differ


def prepare(spec: RunSpec) -> PreparedRun:
    """Whatever is wrong with a run is raised here, before its agent is called."""
    if spec.resume is None:
        run = describe(spec, check_options(spec.options))
        run.performer.checker.check_names(run.rules)
        return run
    stored, run, found = compare(spec, spec.resume)
    if found and not spec.resume.accept_changes:
        raise fingerprint.refusal(found)
    return _resumed(run, stored, spec.resume, found)


class JudgeComparison(NamedTuple):
    stored: State
    described: PreparedRun
    """The run that the caller describes now, prepared as if it were new."""
    differences: list[str]
    """How the judge of `described` differs from that of `stored`."""


def compare(spec: RunSpec, resume: Resume) -> JudgeComparison:
    options = check_options(spec.options)
    checkpoint = resume.checkpoint
    store = options.get("store")
    if store:
        checkpoint = latest_copy(store, checkpoint)
    text, stored = restore(checkpoint)
    check_history(stored, stored.history)
    if stored.is_turn:
        raise CheckpointError("This run is a turn of a chat. Go on with it by Chat.say().")
    if options.get("run_id") not in (None, stored.run_id):
        raise CheckpointError(f"The run's id is {stored.run_id!r}, and cannot be changed.")

    source = text if spec.contract is None else spec.contract
    contract = _declared_as_stored(source, stored.contract, options, resume)
    if stored.contract.recipe.strict is False:
        contract = _as_lax_as_stored(contract, source, stored.contract)
    try:
        run = describe(replace(spec, contract=contract), options, stored)
    except (ContractError, OptionError):
        # If the contract has changed, report that. An error about probes or values that do not fit
        # the changed contract would hide the real cause.
        now = ContractSlot(contract.digest, stored_settings(contract))
        changed = list(fingerprint.contract_differences(stored.contract, now))
        if changed and not resume.accept_changes:
            raise fingerprint.refusal(changed) from None
        raise

    found = [*fingerprint.differences(stored, run.state), *_other_folders(stored, run.state)]
    if not found:
        check_progress(run.rules, stored)
        if secrets_differ(run.rules, stored, run.state.trusted):
            found.append("A hidden value, or a masked one, is not the one that the run had.")
    return JudgeComparison(stored, run, found)


def _declared_as_stored(
    source: ContractSource, stored: ContractSlot, options: Options, resume: Resume
) -> Contract:
    """A `Contract` says for itself how it is to be read, but a text is read as the run's was."""
    if isinstance(source, Contract):
        return source
    if source == "":
        return no_contract()
    packs = load_packs(options.get("domain_packs"))
    recipe = replace(stored.recipe, packs=tuple(pack.fingerprint for pack in packs), implied=())
    changed = list(fingerprint.contract_differences(stored, replace(stored, recipe=recipe)))
    if changed and not resume.accept_changes:
        raise fingerprint.refusal(changed)
    try:
        return compile_stored(recipe, source, packs)
    except OptionError as error:
        if not resume.accept_changes:
            raise fingerprint.refusal([fingerprint.CONTRACT_CHANGED]) from None
        raise OptionError(
            f"The run's declarations do not fit the new contract: {error} Declare its inputs anew."
        ) from None


def _as_lax_as_stored(contract: Contract, source: ContractSource, stored: ContractSlot) -> Contract:
    """Keep a stored run's `strict=False`, but only if the contract's text has not changed."""
    if isinstance(source, Contract) and stored_settings(source).strict is not None:
        return contract
    if contract.digest == stored.digest:
        return with_strictness(contract, False)
    return with_strictness(contract, None)


def _other_folders(stored: State, fresh: State) -> Iterator[str]:
    """Where the old folder is gone, the project has been moved, and is still the same one."""
    for name, now in fresh.sampling.probes.items():
        was = stored.sampling.probes.get(name)
        if was is None or not was.folder or now.folder in (None, was.folder):
            continue
        if os.path.isdir(was.folder):
            yield f"The probe {name} measured {was.folder}, and would now measure {now.folder}."


def _resumed(run: PreparedRun, stored: State, resume: Resume, found: list[str]) -> PreparedRun:
    # Without it, a total that fell short would go unjudged, and the run would converge.
    effects = stored.effects.calls if stored.effects else ()
    if any(call.tool != ANY_TOOL for call in effects) and run.options.get("coverage") is None:
        raise CheckpointError("The run made guarded calls. Give its coverage tracker again.")
    checker = run.performer.checker
    checker.check_names(run.rules)
    hint = resume.hint and writable(resume.hint)
    accepted = found if resume.accept_changes else None
    renewal = Renewal(hint, resume.more_cycles, accepted)
    state = continued(stored, run.state, run.rules, renewal)
    check_progress(run.rules, state)
    checker.last_output(state)
    return replace(run, state=state)

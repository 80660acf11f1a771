"""Checks a checkpoint against what the caller brings to it, before anything runs."""

import contextlib
import dataclasses
from typing import Any

from .._contract import Contract, ContractSource, as_contract, bind, load_packs, recipe_of
from .._core.messages import Resumed
from .._core.resuming import check_fits, restore
from .._core.state import State
from .._models.errors import CheckpointError, OptionError
from .._models.exchange import Agent
from .._models.policy import check_count
from .._models.values import fold, writable
from .setup import Options, Probes, Setup, assemble, check_options, check_probes


def prepare_resume(
    checkpoint: object,
    agent: Agent,
    probes: Probes | None,
    options: Options,
    *,
    contract: ContractSource | None = None,
    hint: str | None = None,
    more_cycles: int | None = None,
) -> Setup:
    text, state = restore(checkpoint)
    tuning, given = check_options(options), check_probes(probes)
    compiled = _same_contract(
        text if contract is None else contract, state, options.get("domain_packs")
    )
    # Without its probe, a name would be the agent's to vouch for.
    if missing := [name for name in state.probes if fold(name) not in map(fold, given)]:
        raise CheckpointError(f"The run had probes that are not given: {', '.join(missing)}.")
    rules = bind(compiled, tuple(given), state.run_date)
    if added := sorted(rules.probes.keys() - state.probes.keys()):
        raise CheckpointError(f"The run had no probe for: {', '.join(added)}.")
    # Without it, a total that fell short would go unjudged, and the run would converge.
    if state.books.surfaces and options.get("coverage") is None:
        raise CheckpointError("The run made guarded calls. Give its coverage tracker again.")
    check_fits(rules, state)
    renewed = _renew(state, tuning, hint, more_cycles)
    return assemble(rules, state, agent, given, options, Resumed(renewed))


def _same_contract(source: ContractSource, state: State, domain_packs: Any) -> Contract:
    contract = None
    if isinstance(source, Contract):
        contract = as_contract(source, domain_packs)
    else:
        packs = load_packs(domain_packs)
        if tuple(pack.fingerprint for pack in packs) != state.recipe.packs:
            names = ", ".join(pack.rpartition(" ")[0] for pack in state.recipe.packs) or "none"
            raise CheckpointError(f"Give the same domain_packs as the run had: {names}.")
        # Stored declarations that no longer fit the text show that it has changed.
        with contextlib.suppress(OptionError):
            inputs, strict = dict(state.recipe.inputs), state.recipe.strict
            contract = Contract(source, inputs=inputs, strict=strict, domain_packs=packs)
    if contract is None or (contract.digest, recipe_of(contract)) != (state.digest, state.recipe):
        raise CheckpointError(
            "The contract has changed since the checkpoint was made, so its verdicts no longer "
            "hold. Start a new run, or see what the change does with replay()."
        )
    return contract


def _renew(state: State, tuning: dict[str, Any], hint: str | None, more: int | None) -> bool:
    """Apply the caller's changes, and say whether they give escalated claims another chance."""
    if hint is not None and not (isinstance(hint, str) and hint.strip()):
        raise OptionError("hint must be some text.")
    if more is not None and "max_cycles" in tuning:
        raise OptionError("Give more_cycles or max_cycles, not both.")
    done, allowed = len(state.history), state.policy.max_cycles
    if more is not None:
        tuning["max_cycles"] = done + check_count("more_cycles", more, least=1)
    elif hint is not None:
        tuning.setdefault("max_cycles", max(allowed, done + 1))
    state.policy = dataclasses.replace(state.policy, **tuning)
    state.hint = state.hint if hint is None else writable(hint)
    return hint is not None or more is not None or state.policy.max_cycles > allowed

"""Makes the `Rules` of a run from a `Contract`."""

from collections.abc import Sequence
from datetime import date
from operator import attrgetter

from .caching import cached_per_contract
from .contract import Contract, contract_state, with_settings
from .rules import CompiledRules


class Rules(CompiledRules):
    """Rules with the `Contract` that they come from. `bind` makes them, and runs share them."""

    def __init__(
        self,
        contract: Contract,
        probes: tuple[str, ...],
        today: date,
        given: tuple[str, ...] = (),
        hidden: tuple[str, ...] = (),
    ) -> None:
        super().__init__(contract_state(contract).compiled, probes, today, given, hidden)
        self.contract = contract


bind = cached_per_contract(Rules, attrgetter("text"))


def with_handlers(rules: Rules, handlers: Sequence[str]) -> Rules:
    """New rules with these blocks at the end. Other runs keep the contract as it was."""
    if not handlers:
        return rules
    text = "\n".join([rules.contract.text, *handlers])
    contract = with_settings(text, rules.compiled.settings)
    hidden = tuple(rules.given[name] for name in sorted(rules.hidden))
    probes = tuple(rules.probes.values())
    given = tuple(rules.given.values())
    return bind(contract, probes, rules.today, given, hidden)

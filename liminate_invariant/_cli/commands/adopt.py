"""`adopt`: commits the rules that a run admitted to the contract's file."""

import sys
from typing import Annotated

from ..._config.contract import ContractDraft
from ..._config.results import probe_names, read_result
from ..._contract import Rules
from ..._narratia.adoption import gate_handlers
from ..._reports.terminal.console import console_for
from ..._reports.terminal.contract import show_adoption
from ..exits import NOT_PASSED, PASSED
from ..options.common import ContractFlags, ResultArgument, option

WriteFlag = Annotated[bool, option("--write", "", "Append the admitted rules to CONTRACT.")]


def adopt(result: ResultArgument, contract_flags: ContractFlags, write: WriteFlag = False) -> int:
    """Gate a run's new rules for today and later dates, show the diff, and append them.

    Exits with 0 if the gate rejects none, 1 if it does, and 2 on bad input.
    """
    stored = read_result(result)
    draft = ContractDraft(contract_flags.contract)
    probes = contract_flags.still_read(probe_names(stored), draft.text)

    def append(handler: str) -> Rules:
        draft.add(handler)
        return contract_flags.load(probes, draft.text)

    rules = contract_flags.load(probes, draft.text)
    outcome = gate_handlers(stored.new_handlers, rules, probes, append)
    if write and outcome.admitted:
        draft.save()
    show_adoption(console_for(sys.stdout), outcome, contract_flags.contract, draft.diff(), write)
    return NOT_PASSED if outcome.rejected else PASSED

"""`learn` and `adopt`: have rules proposed from past runs, and add rules to a contract."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..._support.signals import run_until_stopped
from ..exits import NOT_PASSED, PASSED
from ..options.common import ContractFlags, JsonFlag, check_range, option, panel
from ..options.run import PROPOSER, ProposerFlags
from ..options.sources import SelectionFlags
from ..streams import reserve_stdout
from .replay import FileArgument

MinRunsOption = Annotated[
    int, option("--min-runs", "N", "Ask about what failed in at least N runs.", "Proposer")
]
MaxGroupsOption = Annotated[
    int, option("--max-groups", "N", "Ask about the N commonest failures.", "Proposer")
]
TimeoutOption = Annotated[
    float | None,
    option("--narratia-timeout", "SECONDS", "For one reply. Default: 120.", "Proposer"),
]


def learn(
    file: FileArgument,
    contract_flags: ContractFlags,
    proposer_flags: Annotated[ProposerFlags, panel("Proposer", PROPOSER)],
    selection_flags: SelectionFlags,
    min_runs: MinRunsOption = 2,
    max_groups: MaxGroupsOption = 10,
    narratia_timeout: TimeoutOption = None,
    json: JsonFlag = False,
) -> int:
    """Have rules proposed for the failures that recur in past runs, and try each on those runs.

    Exits with 0 if the proposer answered, 1 if it failed, and 2 on bad input. It writes nothing.
    """
    from ..._core.feedback import PROPOSER_TIMEOUT
    from ..._models.validation import Seconds, checked
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for, warn
    from ..._reports.learning import describe_learning, proposer_failed
    from ..._runtime.learning import learn_from
    from ..._settings.replaying import contract_reader
    from ..._settings.sources import runs_in, source_at
    from ..overrides import contract_config, proposer_table

    out = reserve_stdout()  # The proposer may print.
    check_range("--min-runs", min_runs, 1)
    check_range("--max-groups", max_groups, 1)
    config = contract_config(contract_flags)
    if narratia_timeout is None:
        narratia_timeout = config.policy.get("narratia_timeout") or PROPOSER_TIMEOUT
    timeout = checked(Seconds, narratia_timeout, "--narratia-timeout")
    read = contract_reader(config)
    narratia = proposer_table(config.narratia, proposer_flags).load(config.workdir())
    if narratia is None:
        raise InputError("learn needs a proposer: --narratia or --narratia-cmd.")
    runs = runs_in(source_at(file), selection_flags.read(), warn)
    learning = run_until_stopped(
        lambda: learn_from(
            runs, read, narratia, min_runs=min_runs, max_groups=max_groups, timeout=timeout
        )
    )
    if not learning.runs:
        raise InputError("there is no such run to learn from.")
    # With --json it is shown too, since asking the model again may give other rules.
    stream = sys.stderr if json else out
    terminal.show(console_for(stream), describe_learning(learning))
    if json:
        out.write(as_json(learning.model_dump(mode="json")))
    return NOT_PASSED if proposer_failed(learning) else PASSED


RulesArgument = Annotated[
    Path,
    typer.Argument(
        metavar="RESULT", help="From `run --save` or `learn --json`; - reads standard input."
    ),
]
RuleOption = Annotated[
    list[int] | None, option("--rule", "N", "Take only rule N, from 1. May be repeated.")
]
WriteFlag = Annotated[bool, option("--write", "", "Append the admitted rules to CONTRACT.")]


def adopt(
    result: RulesArgument,
    contract_flags: ContractFlags,
    rule: RuleOption = None,
    write: WriteFlag = False,
) -> int:
    """Gate new rules for today and later dates, show the diff, and append them.

    --write keeps the file's encoding, line ends and permissions. Adopting the same rules twice adds
    nothing.

    Exits with 0 if the gate rejects none, 1 if it does, and 2 on bad input.
    """
    from ..._contract import Rules
    from ..._models.values import normalize_key
    from ..._narratia.adoption import gate_handlers
    from ..._reports import terminal
    from ..._reports.console import console_for
    from ..._reports.contract import describe_adoption
    from ..._reports.learning import rule_sections
    from ..._settings.draft import ContractDraft
    from ..._settings.new_rules import read_new_rules
    from ..overrides import contract_config

    offered = read_new_rules(result)
    numbers = offered.chosen(rule or [])
    if write and offered.learning and offered.handlers and not rule:
        raise InputError(
            "choose the rules to add, with --rule N.\n"
            "hint: without --write, adopt shows each rule, and the runs that it would fail."
        )
    contract = contract_config(contract_flags).contract_source()
    draft = ContractDraft(contract.contract)
    given = set(map(normalize_key, contract.given))
    names = [name for name in offered.supplied if normalize_key(name) not in given]
    probes = contract.still_read(names, draft.text)

    def append(handler: str) -> Rules:
        draft.add(handler)
        return contract.load(probes, draft.text)

    rules = contract.load(probes, draft.text)
    handlers = [offered.handlers[number - 1] for number in numbers]
    outcome = gate_handlers(handlers, rules, probes, append)
    if write and outcome.admitted:
        draft.save()
    learned = []
    if offered.learning:
        learned = rule_sections(offered.learning, numbers)
    report = describe_adoption(outcome, contract.contract, draft.diff(), learned, written=write)
    terminal.show(console_for(sys.stdout), report)
    return NOT_PASSED if outcome.rejected else PASSED

"""`check` and `adopt`: read and try a contract, and add to it the rules that a run admitted."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ..exits import NOT_PASSED, PASSED
from ..options.common import ContractFlags, JsonFlag, ResultArgument, option
from ..streams import reserve_stdout

if TYPE_CHECKING:
    from ..._contract import Rules


ValuesOption = Annotated[
    Path | None, option("--values", "FILE", "Judge this JSON object; - reads standard input.")
]


def check(
    contract_flags: ContractFlags, values: ValuesOption = None, json: JsonFlag = False
) -> int:
    """List a contract's claims and inputs, and judge a file of values.

    Exits with 0 if all is well, 1 if the values fail or no values could pass, and 2 on bad input.
    """
    from ..._config.files import read_values
    from ..._config.run import load_probes
    from ..._reports.terminal.console import as_json, console_for
    from ..._reports.terminal.contract import show_check
    from ..overrides import contract_config

    out = reserve_stdout()  # A probe's module may print when it is imported.
    config = contract_config(contract_flags)
    rules = config._contract().load_for(load_probes(config, config._workdir()))
    report = _describe(rules)
    if values is not None:
        _judge(rules, read_values(values), report)
    if report["conflict"]:
        report["passed"] = False
    if json:
        out.write(as_json(report))
    else:
        show_check(console_for(out), report)
    return NOT_PASSED if report["passed"] is False else PASSED


def _describe(rules: "Rules") -> dict[str, Any]:
    from ..._contract import find_conflict

    return {
        "format_version": 1,
        "passed": None,
        "conflict": find_conflict(rules),
        "claims": [
            {"name": c.name, "line": c.line, "inputs": sorted(c.inputs), "handler": c.handler}
            for c in rules.claims
        ],
        "inputs": dict(rules.inputs),
        "text_words": [{"word": word, "line": line} for word, line in rules.text_words],
        "notes": [{"line": line, "remark": remark} for line, remark in rules.notes],
        "beyond_plain": rules.beyond_plain,
        "out_of_window": [rule.model_dump() for rule in rules.out_of_window],
    }


def _judge(rules: "Rules", given: dict[str, Any], report: dict[str, Any]) -> None:
    # The way an agent's answer takes, so that `check` and `run` cannot disagree.
    from ..._models.exchange import AgentResponse

    values, shadows = rules.read_answer(AgentResponse(given).claims)
    verdicts = rules.judge(values, range(len(rules.claims)), shadows)
    for claim, verdict in zip(report["claims"], verdicts, strict=True):
        claim.update(passed=verdict.passed, status=verdict.status, message=verdict.message)
    report["passed"] = all(verdict.passed for verdict in verdicts)


WriteFlag = Annotated[bool, option("--write", "", "Append the admitted rules to CONTRACT.")]


def adopt(result: ResultArgument, contract_flags: ContractFlags, write: WriteFlag = False) -> int:
    """Gate a run's new rules for today and later dates, show the diff, and append them.

    Exits with 0 if the gate rejects none, 1 if it does, and 2 on bad input.
    """
    from ..._config.contract import ContractDraft
    from ..._config.results import probe_names, read_result
    from ..._contract import Rules
    from ..._narratia.adoption import gate_handlers
    from ..._reports.terminal.console import console_for
    from ..._reports.terminal.contract import show_adoption
    from ..overrides import contract_config

    stored = read_result(result)
    contract = contract_config(contract_flags)._contract()
    draft = ContractDraft(contract.contract)
    probes = contract.still_read(probe_names(stored), draft.text)

    def append(handler: str) -> Rules:
        draft.add(handler)
        return contract.load(probes, draft.text)

    rules = contract.load(probes, draft.text)
    outcome = gate_handlers(stored.new_handlers, rules, probes, append)
    if write and outcome.admitted:
        draft.save()
    show_adoption(console_for(sys.stdout), outcome, contract.contract, draft.diff(), write)
    return NOT_PASSED if outcome.rejected else PASSED

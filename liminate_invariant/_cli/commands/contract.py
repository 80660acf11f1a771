"""`check`: reads a contract, and tries it on a file of values."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ..._models.errors import InputError
from ..exits import NOT_PASSED, PASSED
from ..options.common import ContractFlags, JsonFlag, option
from ..options.run import OutputOption, ProbeFlags
from ..streams import reserve_stdout

if TYPE_CHECKING:
    from ..._contract import Rules
    from ..._models.probe import Probe


ValuesOption = Annotated[
    Path | None, option("--values", "FILE", "Judge this JSON object; - reads standard input.")
]


def check(
    contract_flags: ContractFlags,
    probe_flags: ProbeFlags,
    output: OutputOption = None,
    values: ValuesOption = None,
    json: JsonFlag = False,
) -> int:
    """List a contract's claims and inputs, and judge a file of values.

    Given a policy's .toml file, it shows how that is read.

    Exits with 0 if all is well, 1 if the values fail or no values could pass, and 2 on bad input.
    """
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for
    from ..._reports.contract import describe_check
    from ..._runtime.prepare import prepare
    from ..._runtime.spec import RunSpec
    from ..._settings.files import read_values
    from ..._settings.guards import is_policy_file
    from ..._settings.run import load_probes, load_rules
    from ..overrides import contract_config
    from ..probe_flags import with_probe_flags

    if contract_flags.contract and is_policy_file(contract_flags.contract):
        if values is not None:
            raise InputError(
                "--values goes with a contract. To try a policy on calls, use `audit`."
            )
        return _check_policy(contract_flags.contract, json=json)
    out = reserve_stdout()  # A probe's module may print when it is imported.
    config = with_probe_flags(contract_config(contract_flags), probe_flags)
    if output is not None:
        config = config.with_flag("--output", "output", output)
    config.import_guarded_agent()
    probes = load_probes(config, config.workdir())
    options = config.run_options({})
    rules = load_rules(config, probes, options)
    # What `run` would refuse is refused here too. The agent is never called.
    prepared = prepare(RunSpec(rules.contract, print, None, probes, options))
    rules = prepared.rules
    report = _describe(rules, probes)
    if values is not None:
        trusted = prepared.state.trusted.given | prepared.state.trusted.secrets
        _judge(rules, read_values(values), trusted, options.get("output"), report)
    if report["conflict"]:
        report["passed"] = False
    if json:
        out.write(as_json(report))
    else:
        terminal.show(console_for(out), describe_check(report))
    return NOT_PASSED if report["passed"] is False else PASSED


def _check_policy(path: Path, *, json: bool) -> int:
    from ..._guards.policy import describe_policy, read_policy
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for
    from ..._reports.policy import describe_policy_check

    out = reserve_stdout()
    report = describe_policy(read_policy(path))
    if json:
        out.write(as_json(report))
    else:
        terminal.show(console_for(out), describe_policy_check(report))
    return NOT_PASSED if report["passed"] is False else PASSED


def _describe(rules: "Rules", probes: "dict[str, Probe]") -> dict[str, Any]:
    from ..._contract import find_conflict
    from ..._core.confidence import SequentialTest

    claims = []
    for claim in rules.claims:
        inputs = sorted(claim.inputs)
        claims.append(
            {"name": claim.name, "line": claim.line, "inputs": inputs, "handler": claim.handler}
        )
    costs = {}
    for name, probe in probes.items():
        if probe.pass_rate and probe.confidence:
            costs[name] = SequentialTest(probe.pass_rate, probe.confidence).cost()
    return {
        "format_version": 1,
        "passed": None,
        "conflict": find_conflict(rules),
        "claims": claims,
        "inputs": dict(rules.inputs),
        "text_words": [{"word": word, "line": line} for word, line in rules.text_words],
        "notes": [{"line": line, "remark": remark} for line, remark in rules.notes],
        "beyond_plain": rules.beyond_plain,
        "out_of_window": [rule.model_dump() for rule in rules.out_of_window],
        "costs": costs,
    }


def _judge(
    rules: "Rules",
    given: dict[str, Any],
    trusted: dict[str, Any],
    output: Any,
    report: dict[str, Any],
) -> None:
    # The way an agent's answer takes, so that `check` and `run` cannot disagree.
    from ..._contract import KEYS_ARE_KNOWN
    from ..._models.exchange import AgentResponse
    from ..._models.values import normalize_key
    from ..._runtime.checking import output_type

    claims = AgentResponse(given).claims
    # The file stands in for the probes too, since `check` runs none.
    measured = {normalize_key(name): name for name in rules.probes}
    answer = {}
    for key, value in claims.items():
        probe = measured.get(normalize_key(key))
        if probe:
            trusted[probe] = rules.read(probe, value)
        else:
            answer[key] = value
    omissions = None
    typed = output_type(output)
    if typed:
        validated, _ = typed.validate(answer)
        if validated.values is not None:
            claims = validated.values
            omissions = validated.omissions or KEYS_ARE_KNOWN
        report["invalid"] = list(validated.result.messages)
        if validated.result.error:
            report["invalid"].append(str(validated.result.error))
    values, extras = rules.read_answer(claims, typed=omissions)
    verdicts = rules.judge(values | trusted, range(len(rules.claims)), extras)
    for claim, verdict in zip(report["claims"], verdicts, strict=True):
        claim.update(passed=verdict.passed, status=verdict.status, message=verdict.message)
    report["passed"] = all(verdict.passed for verdict in verdicts) and not report.get("invalid")

"""`Contract.check`: one set of values, judged the way an agent's answer is."""

from dataclasses import dataclass
from datetime import date
from operator import attrgetter

from .._models.errors import OptionError
from .._models.exchange import Failure
from .._models.kinds import Kind
from .._models.values import as_mapping, copy_claims, normalize_key
from .._support.clock import utc_today
from .caching import cached_per_contract
from .compile.program import Program
from .compiled import CompiledContract, compile_text
from .evaluate.readings import keys_within
from .refusals import check_rules
from .rules import CompiledRules


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `Contract.check` found. It is true only if every claim passed."""

    failures: list[Failure]
    """One for each claim that failed, in the contract's order, as an agent would be told it."""

    def __bool__(self) -> bool:
        return not self.failures


class ContractState:
    """What a `Contract` holds."""

    __slots__ = ("_for_check", "compiled", "files")

    def __init__(self, compiled: CompiledContract, files: tuple[str, ...] = ()) -> None:
        self.compiled = compiled
        self.files = files
        """The absolute paths from which its text and its packs were read."""
        self._for_check: CompiledRules | None = None
        """The rules of the day on which `check` was last called."""

    def check(self, values: object) -> Verdict:
        shared = _shared_containers(self.compiled.program, values)
        if not shared:
            return _check_values(self._rules_of_today(), values)
        settings = self.compiled.settings
        inputs = settings.inputs + tuple((name, Kind("any")) for name in shared)
        with_inputs = compile_text(self.compiled.text, settings._replace(inputs=inputs))
        verdict = _check_values(_accepted_rules(with_inputs, utc_today()), values)
        # Where items have such a key as well, the rule must hold with both.
        if verdict and any(shared.values()):
            return _check_values(self._rules_of_today(), values)
        return verdict

    def _rules_of_today(self) -> CompiledRules:
        rules = self._for_check
        today = utc_today()
        if rules is None or rules.today != today:
            rules = self._for_check = _accepted_rules(self.compiled, today)
        return rules


def _accept_rules(compiled: CompiledContract, today: date) -> CompiledRules:
    rules = CompiledRules(compiled, (), today)
    check_rules(rules)
    return rules


_accepted_rules = cached_per_contract(_accept_rules, attrgetter("text"))


def _shared_containers(program: Program, given: object) -> dict[str, bool]:
    """The program's `containers` that are top-level values, and whether items have them too."""
    if not program.containers:
        return {}
    fields = as_mapping(given) or {}
    top = program.containers.keys() & {normalize_key(str(key)) for key in fields}
    if not top:
        return {}
    read = set(map(normalize_key, program.inputs)) - top
    others = {key: value for key, value in fields.items() if normalize_key(str(key)) in read}
    inner = set(map(normalize_key, keys_within(list(copy_claims(others).values()))))
    return {program.containers[key]: key in inner for key in sorted(top)}


def _check_values(rules: CompiledRules, given: object) -> Verdict:
    fields = given if type(given) is dict else as_mapping(given)
    if fields is None:
        raise OptionError(
            f"check takes a mapping, a dataclass or a pydantic model, not {type(given).__name__}."
        )
    # Values that no claim reads are not even copied: they may be large.
    kept = {}
    for key, value in fields.items():
        if rules.input_for(str(key)):
            kept[key] = value
        elif rules.program.gapped and value is not None:
            kept[key] = True  # It only matters that the key has a value.
    values, extras = rules.read_answer(copy_claims(kept))
    verdicts = rules.judge(values, range(len(rules.claims)), extras)
    failures = []
    for claim, verdict in zip(rules.claims, verdicts, strict=True):
        if verdict.passed:
            continue
        failure = Failure(
            claim=claim.name,
            line=claim.line,
            kind="claim",
            status=verdict.status,
            message=verdict.message,
            inputs=list(claim.inputs),
            values=verdict.values,
            detail=None,
        )
        failures.append(failure)
    return Verdict(failures)

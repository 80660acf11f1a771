"""`Contract.check`: one set of values, judged the way an agent's answer is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._models.errors import OptionError
from .._models.exchange import Failure
from .._models.values import as_mapping, copy_claims, normalize_key
from .compile.program import Program
from .evaluate.readings import keys_within

if TYPE_CHECKING:
    from .rules import Rules


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `Contract.check` found. It is true only if every claim passed."""

    failures: list[Failure]
    """One for each claim that failed, in the contract's order, as an agent would be told it."""

    def __bool__(self) -> bool:
        return not self.failures


def shared_containers(program: Program, given: object) -> dict[str, bool]:
    """The program's `containers` that are top-level values, and whether items have them too."""
    fields = as_mapping(given) if program.containers else None
    top = program.containers.keys() & {normalize_key(str(key)) for key in fields or ()}
    if not fields or not top:
        return {}
    read = {*map(normalize_key, program.inputs)} - top
    lists = copy_claims({k: value for k, value in fields.items() if normalize_key(str(k)) in read})
    inner = set(map(normalize_key, keys_within(list(lists.values()))))
    return {program.containers[key]: key in inner for key in sorted(top)}


def check_values(rules: "Rules", given: object) -> Verdict:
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
    return Verdict(
        [
            Failure(
                claim=claim.name,
                line=claim.line,
                kind="claim",
                status=verdict.status,
                message=verdict.message,
                inputs=list(claim.inputs),
                values=verdict.values,
                detail=None,
            )
            for claim, verdict in zip(rules.claims, verdicts, strict=True)
            if not verdict.passed
        ]
    )

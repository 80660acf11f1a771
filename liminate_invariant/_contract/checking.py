"""`Contract.check`: one set of values, judged the way an agent's answer is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._models.errors import OptionError
from .._models.exchange import Failure
from .._models.values import as_mapping, copy_claims

if TYPE_CHECKING:
    from .rules import Rules


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `Contract.check` found. It is true only if every claim passed."""

    failures: list[Failure]
    """One for each claim that failed, in the contract's order, as an agent would be told it."""

    def __bool__(self) -> bool:
        return not self.failures


def check_values(rules: "Rules", given: object) -> Verdict:
    fields = given if type(given) is dict else as_mapping(given)
    if fields is None:
        raise OptionError(
            f"check takes a mapping, a dataclass or a pydantic model, not {type(given).__name__}."
        )
    # Values that no claim reads are not even copied: they may be large.
    read = copy_claims({key: value for key, value in fields.items() if rules.input_for(str(key))})
    values, word_values = rules.read_answer(read)
    verdicts = rules.judge(values, range(len(rules.claims)), word_values)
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

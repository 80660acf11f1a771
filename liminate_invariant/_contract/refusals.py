"""Refuses rules that would pass without checking what their author meant."""

from collections.abc import Iterable
from weakref import WeakSet

from .._models.errors import ContractError
from .compile.inference import BOOLEAN_WORDS
from .compile.mismatches import words_that_pass_by_mismatch
from .compile.program import Program
from .rules import CompiledRules
from .solver.failing import claims_that_cannot_fail

# Runs share their programs, so each is checked once.
_accepted: WeakSet[Program] = WeakSet()


def check_claims(program: Program) -> None:
    """Refuses a claim that cannot fail.

    A claim with an unquoted word is left to `check_rules`, since that word may turn out to be the
    name of a probe.
    """
    waiting = set(_claims_with_words(program))
    _check_can_fail(program, [index for index in program.checks if index not in waiting])


def check_rules(rules: CompiledRules) -> None:
    """Checks the claims that have unquoted words, now that probes and given values are known."""
    program, compiled = rules.program, rules.compiled
    if not compiled.program.words or program in _accepted:
        return
    if compiled.settings.strict is None:
        for word, symbol in words_that_pass_by_mismatch(program).items():
            raise ContractError(
                f"'{word}' is not quoted, so it could be text or a name. "
                "As text, any other value would pass the rule.",
                symbol.line,
                f'Write "{word}" for text. For a name, list it in inputs.',
            )
    _check_can_fail(program, _claims_with_words(compiled.program))
    _accepted.add(program)


def _claims_with_words(program: Program) -> list[int]:
    words = program.words.keys() - BOOLEAN_WORDS
    if not words:
        return []
    return [index for index in program.checks if not words.isdisjoint(program.free_names[index])]


def _check_can_fail(program: Program, claims: Iterable[int]) -> None:
    for index in claims_that_cannot_fail(program, claims):
        raise ContractError(
            "No value can fail this rule, so it would check nothing.",
            program.steps[index].statement.line,
            "Check each 'and', 'or' and 'not'. To ask only for a value, write: require NAME exists",
        )

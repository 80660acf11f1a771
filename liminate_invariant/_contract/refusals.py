"""Refuses rules that would pass without checking what their author meant.

These checks need all that is supplied to be known, since a probe's name is never read as text.
"""

from typing import TYPE_CHECKING

from .._models.errors import ContractError
from .compile.mismatches import words_that_pass_by_mismatch

if TYPE_CHECKING:
    from .rules import Rules


def check_rules(rules: "Rules") -> None:
    """Raises `ContractError` for a word that may be a name."""
    program = rules.program
    if rules.contract._compiled.settings.strict is None:
        for word, symbol in words_that_pass_by_mismatch(program).items():
            raise ContractError(
                f"'{word}' is not quoted, so it could be text or a name. "
                "As text, any other value would pass the rule.",
                symbol.line,
                f'Write "{word}" for text. For a name, list it in inputs.',
            )

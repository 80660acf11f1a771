"""Finds the unquoted words for which a mismatch makes a rule pass.

If such a word was meant as a name, the rule compares with the wrong thing and passes anything.
Anywhere else the same slip makes the rule fail, and so it is noticed.
"""

from liminate import parser as ast

from .inference import BOOLEAN_WORDS
from .parsing import Node, parts_of
from .phrases import name_of, phrase
from .program import Program
from .scope import Symbol

# Each of these words narrows which values are valid, which quoting it would undo.
_SPECIAL_WORDS = (*BOOLEAN_WORDS, "blank", "null", "none")
_MATCHES = ("is", "equal_to", "includes", "contains", "matches")
_MISMATCHES = ("not_equal_to", "not_includes", "not_contains", "not_matches")

HelpfulOutcome = bool | None
"""The outcome of a condition that helps its claim to pass. None if either outcome may."""


def words_that_pass_by_mismatch(program: Program) -> dict[str, Symbol]:
    """Those words, in the order of the claims that rest on them."""
    finder = _WordFinder(program)
    if finder.suspects:
        for index in program.closure(program.checks):
            if not finder.suspects.isdisjoint(program.free_names[index]):
                finder.statement(program.steps[index].statement.node, [])
    return finder.found


class _WordFinder:
    """Goes through statements, and collects those words in `found`.

    In each method, `passed` has the words that reach a condition indirectly: through the list of an
    `each`, the subject of a predicate, or the argument of a reusable rule.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.suspects = program.words.keys() - _SPECIAL_WORDS
        self.found: dict[str, Symbol] = {}

    def statement(self, node: Node, passed: list[str]) -> None:
        match node:
            case ast.RequireNode() | ast.ForbidNode():
                self._condition(node.condition, isinstance(node, ast.RequireNode), passed)
                self._condition(node.exception, True, passed)
            case ast.RequireEachNode():
                passed = passed + self._words_in(node.collection)
                self._condition(node.condition, True, passed)
                self._condition(getattr(node, "exception", None), True, passed)
            case ast.WhenNode():
                self._condition(node.condition, False, passed)
                self._condition(node.unless, True, passed)
                self.statement(node.action, passed)
            case ast.ChooseNode():
                for branch in node.branches:
                    self._condition(branch.condition, None, passed)
                    self.statement(branch.action, passed)
            case ast.KeepNode() | ast.FilterNode():
                self._condition(node.condition, None, passed + self._words_in(node.target))
            case ast.EachNode():
                self.statement(node.action, passed + self._words_in(node.collection))
            case ast.SequenceNode():
                for operation in node.operations:
                    self.statement(operation, passed)
            case ast.CompositionCallNode():
                argument = node.arg
                if isinstance(argument, str):
                    argument = ast.NameRef(argument)
                body = self._program.definitions[node.name].body
                self.statement(body, passed + self._words_in(argument))
            case ast.RememberValueNode():
                self.statement(node.value, passed)
            case ast.RememberRecordNode():
                for _, value in node.fields:
                    self.statement(value, passed)
            case ast.AssignNode():
                self.statement(node.recipient, passed)

    def _condition(self, node: Node, wanted: HelpfulOutcome, passed: list[str]) -> None:
        match node:
            case ast.CompoundConditionNode():
                self._condition(node.left, wanted, passed)
                self._condition(node.right, wanted, passed)
            case ast.PredicateApplicationNode():
                if node.negated and wanted is not None:
                    wanted = not wanted
                body = self._program.definitions[node.predicate_name].condition
                self._condition(body, wanted, passed + self._words_in(node.subject))
            case ast.ConditionNode() if node.op in _MATCHES + _MISMATCHES:
                outcome_of_mismatch = node.op in _MISMATCHES
                if wanted is None or wanted == outcome_of_mismatch:
                    for word in self._words_in([node.field, node.value]) + passed:
                        self.found[word] = self._program.words[word]

    def _words_in(self, operands: Node) -> list[str]:
        """The words that these operands are, and those in the values that they name."""
        program = self._program
        words: list[str] = []
        for part in parts_of(operands):
            name = phrase(name_of(part) or "").root
            symbol = program.symbols.get(name)
            if symbol is not None and symbol.writer is not None:
                words += program.free_names[symbol.writer]
            elif isinstance(part, ast.BareWord):
                words.append(name)
        return [word for word in words if word in self.suspects]

"""Tells from a claim's form alone that some value fails it, or passes it.

`fails_by_form` assumes that a comparison can be made true or false at will if it reads some value
exactly once, and no earlier comparison has already fixed that value.

This is a quick guess. If it wrongly says that a claim can fail, that claim is merely not refused.
If it says no, `failing.py` goes on to sample values and to the solver.
"""

from liminate import parser as ast

from ..._models.values import normalize_key
from ..compile.parsing import ORDERINGS, Node
from ..compile.phrases import TESTS, name_of, phrase
from ..compile.program import Program

# Whether a value passes one of these says next to nothing of how it does in another comparison.
_SEPARATE = (*TESTS, "includes")
# Per operator, its outcome where the two sides differ.
_MISMATCH = {"is": False, "equal_to": False, "not_equal_to": True}
_TWO_SIDED = (*_MISMATCH, *ORDERINGS)
_LITERALS = (ast.QuotedString, ast.NumberLiteral)

_Requirement = tuple[Node, bool]
"""A condition, and the outcome that it must have."""


def compares_input_with_literal(program: Program, index: int) -> bool:
    """Whether the step only compares an input with a literal, and so can both pass and fail."""
    operand = _compared_with_literal(program, index)
    return type(operand) is ast.NameRef and operand.name in program.inputs


def _compared_with_literal(program: Program, index: int) -> Node:
    """What the step compares with a literal. None if the step does anything else."""
    if not program.plain[index]:
        return None
    rule = program.steps[index].statement.node
    test = rule.condition
    if rule.exception is not None or type(test) is not ast.ConditionNode:
        return None
    if test.op not in _TWO_SIDED or type(test.value) not in _LITERALS:
        return None
    return test.field


def _compare_separate_fields(program: Program, name: str, steps: list[int]) -> bool:
    """Whether each step compares a field of the input with a literal, and no two share a field."""
    fields = set()
    for index in steps:
        operand = _compared_with_literal(program, index)
        if type(operand) is not ast.FieldAccessNode or operand.record_name != name:
            return False
        fields.add(normalize_key(operand.field))
    return len(fields) == len(steps)


def pass_together_by_form(program: Program, name: str, steps: list[int]) -> bool:
    """Whether some value of an input surely passes these steps, which are all that read it."""
    if _compare_separate_fields(program, name, steps):
        return True
    if not all(compares_input_with_literal(program, index) for index in steps):
        return False
    if len(steps) == 1:
        return True
    # One value can differ from any number of constants, unless it must be true or false.
    if program.inputs[name].type.is_flag:
        return False
    for index in steps:
        rule = program.steps[index].statement.node
        if _MISMATCH.get(rule.condition.op) is not isinstance(rule, ast.RequireNode):
            return False
    return True


def fails_by_form(program: Program, node: Node, demands: tuple[_Requirement, ...] = ()) -> bool:
    """`demands` must be met for the statement to be reached."""
    match node:
        case ast.RequireNode() | ast.ForbidNode() | ast.RequireEachNode():
            demands += ((node.condition, isinstance(node, ast.ForbidNode)),)
            if getattr(node, "exception", None) is not None:
                demands += ((node.exception, False),)
            used: dict[str, bool] = {}
            for condition, outcome in demands:
                if not _can_have(program, condition, outcome, used):
                    return False
            return True
        case ast.WhenNode():
            demands += ((node.condition, True),)
            if node.unless is not None:
                demands += ((node.unless, False),)
            return fails_by_form(program, node.action, demands)
        case ast.EachNode():
            return fails_by_form(program, node.action, demands)
        case ast.SequenceNode():
            return any(fails_by_form(program, part, demands) for part in node.operations)
    return False


def _can_have(program: Program, node: Node, outcome: bool, used: dict[str, bool]) -> bool:
    """Whether some value can give the condition this outcome.

    The values that this fixes are added to `used`. An entry is True if its value only has to differ
    from constants, so that another comparison of that sort can still use it.
    """
    if isinstance(node, ast.CompoundConditionNode):
        sides = (_can_have(program, side, outcome, used) for side in (node.left, node.right))
        needs_both = (node.connector == "and") == outcome
        return all(sides) if needs_both else any(sides)
    if not isinstance(node, ast.ConditionNode):
        return False
    paths = _paths(program, node.field) + _paths(program, node.value)
    test = node.op.removeprefix("not_")
    if test in _SEPARATE and not _paths(program, node.value):
        sought = getattr(node.value, "content", None) or name_of(node.value)
        paths = [f"{test} {sought} in {path}" for path in paths]
    if node.value2 is not None:
        paths += _paths(program, node.value2)
    values = [path.removeprefix("count ") for path in paths]
    # One value can differ from any number of constants.
    avoids = _MISMATCH.get(node.op) is outcome and len(paths) == 1
    for path, value in zip(paths, values, strict=True):
        available = value not in used or (avoids and used[value])
        if available and values.count(value) == 1 and _is_free(path, node.value):
            used.update(dict.fromkeys(values, avoids))
            return True
    return False


def _is_free(path: str, bound: Node) -> bool:
    """Whether the value can make a comparison with this bound both true and false.

    A count is whole and never negative, so it surely can only if the bound is 1, 2, 3 and so on.
    """
    if not path.startswith("count "):
        return True
    return isinstance(bound, ast.NumberLiteral) and bound.value >= 1 and bound.value % 1 == 0


def _paths(program: Program, operand: Node) -> list[str]:
    """The inputs, fields and totals that an operand rests on."""
    if isinstance(operand, ast.ArithmeticNode):
        return _paths(program, operand.left) + _paths(program, operand.right)
    if isinstance(operand, ast.EachPronoun):
        return ["each"]
    path = name_of(operand)
    if path is None:
        return []
    if path in program.words or (path == "empty" and path not in program.symbols):
        return []
    symbol = program.symbols.get(path) or program.symbols.get(phrase(path).root)
    if symbol is None or symbol.writer is None:
        return [path]
    return [name for name in program.free_names[symbol.writer] if name in program.inputs]

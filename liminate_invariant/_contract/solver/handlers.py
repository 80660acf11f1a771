"""Reads a proposed `when` block, and checks that it leaves the contract's meaning as it is."""

import re
from typing import Any, NamedTuple

from liminate import parser as ast

from ..._models.errors import ContractError, InvariantError, did_you_mean
from ..._models.proposals import MAX_PROPOSAL, GateCode, Rejected
from ..binding import Rules
from ..compile.inference import Trait, ValueType
from ..compile.mismatches import words_that_pass_by_mismatch
from ..compile.parsing import Node, Statement, parse, parts_of
from ..compile.phrases import phrase
from ..compile.program import Program
from ..compile.source import MAX_CHARACTERS, normalise
from ..compile.statements import RULES, operations
from ..introspection import literals
from .rendering import write_body, write_guard
from .texts import spelled_twice

_MAX_LINES = 12
_ACCEPTANCE_TRAITS = Trait.NUMERAL | Trait.BOOLEAN | Trait.NON_EMPTY
# The first branch passes over quoted text, so that it stays as it is.
_NEEDLESS_EQUAL_TO = re.compile(r'("[^"]*")|(?<= is) equal to')


class ProposedHandler(NamedTuple):
    """A proposed `when` block that has passed every check short of the solver's."""

    text: str
    program: Program
    """The contract with the handler as its last step."""
    inputs: frozenset[str]

    def texts_for(self, name: str) -> set[str]:
        """The texts that it compares an input with; an unquoted one in lower case."""
        if name not in self.inputs:
            return set()
        met = {text for text, _ in self.program.inputs[name].type.root.texts}
        return met.intersection(literals(self.program.steps[-1].statement.node))


def check_proposal(rules: Rules, proposal: str) -> ProposedHandler:
    """Raises `Rejected` unless the proposal is one new handler over what the contract knows."""
    proposed = _one_block(rules, proposal).node
    lines = [f"inherited when {write_guard(proposed)} from narratia"]
    text = "\n  ".join(lines + write_body(proposed, reasons=True))
    if not text.replace("\n", "").isprintable():
        raise Rejected(GateCode.UNPARSABLE, "It holds an invisible or a control character.")
    # What is checked from here on is the text that would be kept, not the one proposed.
    statement = _one_block(rules, text)
    if len(rules.contract.text) + len(text) >= MAX_CHARACTERS:
        raise Rejected(GateCode.OVERSIZED, "The contract has no room left for it.")
    _check_names(rules, statement.node)
    program = _join(rules, statement)
    _check_is_new(rules, statement.node)
    _check_spellings(rules.program, program)
    names = [name for name in program.free_names[-1] if name in program.inputs]
    for name in rules.hidden.intersection(names):
        # A proposer could find the value out, one comparison at a time.
        raise Rejected(GateCode.UNKNOWN_NAME, f"'{name}' is hidden, so no proposal may read it.")
    return ProposedHandler(text, program, frozenset(names))


def _one_block(rules: Rules, text: str) -> Statement:
    if len(text) > MAX_PROPOSAL or len(text.strip().splitlines()) > _MAX_LINES:
        limits = f"{MAX_PROPOSAL:,} characters and {_MAX_LINES} lines, at one rule a line"
        raise Rejected(GateCode.OVERSIZED, f"A proposal may have at most {limits}.")
    compiled = rules.compiled
    try:
        statements = parse(normalise(text), compiled.settings.packs, rules.program.definitions)
    except ContractError as error:
        raise Rejected(GateCode.UNPARSABLE, f"It does not parse: {_sentence(error)}") from None
    if len(statements) != 1 or not isinstance(statements[0].node, ast.WhenNode):
        raise Rejected(GateCode.NOT_A_HANDLER, "It must be exactly one 'when' block.")
    body = operations(statements[0].node.action)
    if not all(isinstance(rule, RULES) for rule in body):
        raise Rejected(GateCode.NOT_A_HANDLER, "Its body may only require and forbid.")
    if any(rule.starting_date or rule.until_date for rule in body):
        raise Rejected(GateCode.NOT_A_HANDLER, "Its body may not have dates.")
    return statements[0]


def _sentence(error: ContractError) -> str:
    return f"{error.message} {error.hint or ''}".strip()


def _check_names(rules: Rules, node: Node) -> None:
    program = rules.program
    defined = [name for name, symbol in program.symbols.items() if not symbol.free]
    known = [*rules.inputs, *defined]
    for rule in (node.condition, node.unless, *operations(node.action)):
        # Inside `require each`, names are the items' fields.
        for part in parts_of(getattr(rule, "collection", rule)):
            name = getattr(part, "record_name", None) or getattr(part, "name", None)
            if name is not None and phrase(name).root not in known:
                raise _unknown(phrase(name).root, known)


def _unknown(name: str, known: list[str]) -> Rejected:
    hint = did_you_mean(name, known)
    if known and not hint:
        hint = f" It knows: {', '.join(known[:30])}."
    return Rejected(GateCode.UNKNOWN_NAME, f"The contract does not know '{name}'.{hint}")


def _join(rules: Rules, statement: Statement) -> Program:
    before, compiled = rules.program, rules.compiled
    try:
        after = compiled.resolve(rules.supplied, extra=[statement])
    except InvariantError as error:
        why = _sentence(error) if isinstance(error, ContractError) else str(error)
        raise Rejected(GateCode.WRONG_KIND, re.sub(r" \(line \d+\)", "", why)) from None
    for name in after.free_names[-1]:
        if name in after.inputs and name not in rules.inputs:
            raise _unknown(name, list(rules.inputs))
    if compiled.settings.strict and after.words:
        word = next(iter(after.words))
        raise Rejected(GateCode.UNKNOWN_NAME, f"The contract is strict: put '{word}' in quotes.")
    if compiled.settings.strict is None:
        earlier = words_that_pass_by_mismatch(before)
        unclear = words_that_pass_by_mismatch(after).keys() - earlier
        if unclear:
            message = f"'{min(unclear)}' could be text or a name. Put it in quotes."
            raise Rejected(GateCode.UNKNOWN_NAME, message)
    # A value's kind decides what counts as valid, so a change could let a failing answer pass.
    old, new = _accepted_values(before), _accepted_values(after)
    for name, accepted in old.items():
        fields = sorted(_fields(before.inputs[name].type))
        added = _fields(after.inputs[name].type).difference(fields)
        if added:
            raise _unknown(f"{min(added)} of {name}", [f"{known} of {name}" for known in fields])
        if new[name] != accepted:
            kind = before.inputs[name].type.kind()
            message = f"It would change which values count as valid for {name} ({kind})."
            raise Rejected(GateCode.WRONG_KIND, message)
    return after


def _check_spellings(before: Program, after: Program) -> None:
    """Reject a rule that adds another spelling of one of the contract's texts.

    A contract that writes both spellings tells them apart, so an answer that failed as a near miss
    could then pass.
    """
    checked: set[tuple[ValueType, ValueType]] = set()
    for name in before.textual:
        leaves = before.inputs[name].type.leaves(), after.inputs[name].type.leaves()
        checked.update(zip(*leaves, strict=False))
    added = set()
    for old, new in checked:
        added.update(set(spelled_twice(after, new)).difference(before.written.of(old).same))
    if added:
        message = f'"{min(added)}" is a near miss of another text here. Spell the two alike.'
        raise Rejected(GateCode.WRONG_KIND, message)


def _fields(typ: ValueType) -> set[str]:
    return set(typ.root.fields).union(*map(_fields, typ.parts()))


def _accepted_values(program: Program) -> dict[str, Any]:
    groups: dict[ValueType, str] = {}

    def accepted(name: str, typ: ValueType) -> Any:
        if typ.kind() == "number":  # Settling "a number or a date" as a number only narrows it.
            return "number"
        shape = typ.shape
        if typ.kind() == "text":  # Settling "text or a list" as text only narrows it too.
            shape = "text"
        if shape == "any":
            return groups.setdefault(typ, name), typ.traits
        parts = [accepted(name, part) for part in typ.parts()]
        return shape, typ.traits & _ACCEPTANCE_TRAITS, typ.is_flag, typ.optional, parts

    by_input = {}
    for name, symbol in program.inputs.items():
        by_input[name] = symbol.optional, accepted(name, symbol.type.root)
    return by_input


def _check_is_new(rules: Rules, node: Node) -> None:
    proposed = _canonical_text(node)
    for index in rules.steps:
        statement = rules.program.steps[index].statement
        if _is_like_a_proposal(statement.node) and _canonical_text(statement.node) == proposed:
            message = f"It repeats the rule on line {statement.line}."
            raise Rejected(GateCode.DUPLICATE, message, [statement.line])


def _is_like_a_proposal(node: Node) -> bool:
    if not isinstance(node, ast.WhenNode):
        return False
    return all(isinstance(rule, RULES) for rule in operations(node.action))


def _canonical_text(node: Node) -> tuple[str, set[str]]:
    """The guard and the body, without what cannot change their meaning."""
    lines = []
    for line in (write_guard(node), *write_body(node, reasons=False)):
        lines.append(_NEEDLESS_EQUAL_TO.sub(r"\1", line).casefold())
    return lines[0], set(lines[1:])

"""Lines of one form share a parse and a dry run, and come out as if they had shared nothing."""

import ast
import inspect
import random
import re

import liminate
import pytest
from liminate import parser, reorderer

from liminate_invariant import ContractError
from liminate_invariant._contract import load_packs
from liminate_invariant._contract.compile import parsing, phrases
from liminate_invariant._contract.compiled import CompiledContract, CompileSettings
from liminate_invariant._contract.evaluate import dry_run
from liminate_invariant._models.kinds import Kind

# N stands for a name, T for a text, I for a number and D for a date.
FORMS = [
    "require N is T",
    "require N is N",
    "Require N IS NOT N.",
    "require N is not equal to N plus I",
    "forbid N is within I of N unless N N because T",
    "forbid N is above I unless N includes T because T",
    "require N of N of N is above I",
    "require N N of N is below I",
    "require N N T",
    "require N exists or N is I and N is above D",
    "require N is above T",
    "require each N N N N is below I",
    "require each N in N N of N matches T",
    "until D require N is I",
    'until "2030-01-01" show T',
    "require N is I and until D require N is I",
    "remember a N called N with T",
    "remember a record called N with N as I and N as T",
    "remember how to N: require N is I",
    "define N: is above I",
    "N from I",
    "gather N from I to I by I",
    "sort N by N N reverse",
    "choose if N is T: require N is I otherwise cite N from N",
    "inherited when N is T from N\n  require N is above I\n  forbid N contains N",
]
USUAL = {
    "N": ["x", "y", "Total", "é", "_z", "a.b"],
    "T": ['"ok"', '"Not so"', '"{0}"', '"a, b: c"', '"x"'],
    "I": ["1", "2", "-3", "007", "0.5", "2.50"],
    "D": ["2026-01-01", "2028-03-04"],
}
UNUSUAL = {
    "N": ["in", "list", "empty", "matches", "exists", "count", "cite", "source", "equal_to"],
    "T": ['"when"', '"2027-01-01"', '"2027-01-01T10:00Z"'],
    "I": ["0", "0.1234567890123456789", "9" * 40, "20270101"],
    "D": ["2026-02-30"],
}


def filled(form, rng):
    def value(slot):
        return rng.choice((UNUSUAL if rng.random() < 0.1 else USUAL)[slot[0]])

    return re.sub(r"\b[NTID]\b", value, form)


def outcome(text, packs):
    found = []
    try:
        for s in parsing.parse(text, packs):
            # The engine's nodes leave reasons and dates out of `==`, but not out of `repr`.
            found.append((s.line, repr(s.node), s.starting, s.until, s.beyond))
        program = CompiledContract(text, CompileSettings(packs=packs)).program
        found.append(program.kinds(program.checks))
    except ContractError as error:
        found.append(str(error))
    return found


@pytest.fixture
def same_unshared(monkeypatch, quotes_pack):
    packs = load_packs([quotes_pack])

    def check(text):
        shared = outcome(text, packs)
        with monkeypatch.context() as patch:
            patch.setattr(parsing, "_MAX_SHARED_PIECES", 0)
            assert shared == outcome(text, packs), text

    return check


def test_a_shared_parse_gives_the_engines_own_tree_or_refusal(same_unshared):
    rng = random.Random(0)
    for _ in range(1_000):
        forms = rng.sample(FORMS, 2)
        same_unshared("\n".join(filled(rng.choice(forms), rng) for _ in range(6)))


def test_every_word_that_the_parser_spells_out_stays_in_the_form():
    """Fails if an upgrade, or a new phrase, gives a word a meaning that forms do not know of."""
    words = set()
    for module in (parser, reorderer, phrases):
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.Compare):
                words |= {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    names = {word for word in words if isinstance(word, str) and word.isidentifier()}
    # This one is compared with a pack's slot, never with a token.
    assert names - parsing._KEYWORDS == {"value"}


def test_a_later_definition_changes_how_a_form_is_read(same_unshared):
    rules = "require a1 is empty\nrequire a2 is empty\nrequire a3 is empty"
    same_unshared(f"{rules}\ndefine empty: is below 1\n{rules}")


def test_lines_of_one_form_are_parsed_twice_at_most(monkeypatch):
    lines = []
    tokenize = liminate.tokenize
    monkeypatch.setattr(liminate, "tokenize", lambda line: lines.append(line) or tokenize(line))
    parsing.parse("\n".join(f'forbid x{n} is {n}.5 because "{n} is bad"' for n in range(50)), ())
    assert len(lines) == 2


def test_one_dry_run_does_for_lines_of_one_form_and_kind(monkeypatch):
    tried = []
    monkeypatch.setattr(dry_run, "analyze", lambda node, _: tried.append(node.condition.field.name))
    text = "\n".join(f"require {name} is above {name}-before" for name in "pqrst")
    CompiledContract(text, CompileSettings(inputs=(("s", Kind("date")),)))
    # The first line of a form is parsed by itself.
    assert tried == ["p", "q", "s"]

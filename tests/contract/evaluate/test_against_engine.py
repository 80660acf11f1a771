"""On clean values, compiling once judges exactly as `liminate.run` does."""

import liminate
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unchecked import unchecked

PRELUDE = """\
remember a number called cap with 2
remember a list called allowed with "a" and "b"
remember a number called total from sum xs
define big: is above 1
remember how to gate from v: require v is below cap"""
NUMBERS = st.integers(0, 3)
TEXTS = st.sampled_from(["a", "b", "c"])
OPERATORS = ["is", "is not equal to", "is above", "is below", "is not above", "is not below"]


def phrase(form, *parts):
    return st.builds(
        form.format, *(st.sampled_from(p) if isinstance(p, list) else p for p in parts)
    )


LEFT = ["x", "y", "total", "n of r", "highest of xs"]
RIGHT = NUMBERS | st.sampled_from(["y", "cap", "x plus 1", "y multiplied by 2", "n of r"])
SIMPLE = st.one_of(
    phrase("{} {} {}", LEFT, OPERATORS, RIGHT),
    phrase('s {} "{}"', OPERATORS[:2], TEXTS),
    phrase("allowed {} s", ["includes", "not includes"]),
    phrase("xs includes {}", NUMBERS),
    phrase("x is {}", ["big", "not big", "within 1 of y"]),
)
CONDITION = (
    SIMPLE
    | phrase("{} {} {}", SIMPLE, ["and", "or"], SIMPLE)
    | phrase("{} or {} and {}", SIMPLE, SIMPLE, SIMPLE)
)
RULE = phrase("{} {}", ["require", "forbid"], CONDITION)
CLAIM = st.one_of(
    RULE,
    phrase("{} unless {}", RULE, SIMPLE),
    phrase("{} and {}", RULE, RULE),
    phrase("choose if {}: {} otherwise {}", SIMPLE, RULE, RULE),
    phrase("require each item in xs item {} {}", OPERATORS, NUMBERS),
    phrase("gate from {}", ["x", "total"]),
)
ANSWER = st.fixed_dictionaries(
    {
        "x": NUMBERS,
        "y": NUMBERS,
        "s": TEXTS,
        "xs": st.lists(NUMBERS, max_size=3),
        "r": st.fixed_dictionaries({"n": NUMBERS}),
    }
)


def contract(*lines):
    # The `expect` makes y a name, as injecting it does for the engine.
    return unchecked("\n".join([PRELUDE, "expect y is 0", *lines]))


def engine_passes(claim, answer):
    outcome = liminate.run(f"{PRELUDE}\n{claim}", inject=answer, auto_confirm_amber=True)
    return outcome.results[-1].status is liminate.ResultStatus.SUCCESS


@settings(max_examples=300)
@given(claims=st.lists(CLAIM, min_size=1, max_size=3), answer=ANSWER)
def test_each_verdict_is_the_engines(judge, claims, answer):
    verdicts = judge(contract(*claims), answer)
    for claim, verdict in zip(claims, verdicts, strict=True):
        # Unlike the engine, we ask for an item where a rule demands something of each.
        if answer["xs"] or "require each" not in claim:
            assert verdict.passed == engine_passes(claim, answer)


@given(guard=CONDITION, body=RULE, answer=ANSWER.filter(lambda answer: answer["xs"]))
def test_a_when_block_holds_if_its_guard_is_false_or_its_body_holds(judge, guard, body, answer):
    [verdict] = judge(contract(f"when {guard}", f"  {body}"), answer)
    assert verdict.passed == (
        engine_passes(f"forbid {guard}", answer) or engine_passes(body, answer)
    )

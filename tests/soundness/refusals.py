"""Contracts that must be refused before any agent runs, each with a twin that must not be."""

from dataclasses import dataclass, field
from datetime import date

from tests.soundness import oracle as o

LOOSE_WORD = "refused: an unquoted word whose mismatch passes"
ANY_WORD = "refused: any unquoted word, under `strict=True`"
CANNOT_FAIL = "refused: a claim that no value can fail"
NEVER_GIVEN = "refused: a word that a probe never gives"
NOT_THE_AGENTS = "refused: a baseline, `today` or `now` from the agent"


@dataclass
class Addition:
    """Lines to add to a contract. They read names of their own, and pass unless `fault` is set."""

    lines: str
    fault: str | None
    answer: dict = field(default_factory=dict)
    given: dict = field(default_factory=dict)
    # What each pass-or-fail probe gives.
    verdicts: dict = field(default_factory=dict)


# A claim that cannot fail, and the part to replace so that it can.
UNFAILING = [
    ('forbid {text} is "cn" and {text} is "ru"', " and ", " or "),
    ('require {text} is not equal to "cn" or {text} is not equal to "ru"', " or ", " and "),
    ('forbid {text} is "cn" unless {text} is not equal to "ru"', "not equal", "equal"),
    ("require {number} is above {low} or {number} is below {high}", " or ", " and "),
    ("forbid {number} is below {low} and {number} is above {high}", " and ", " or "),
    ("when {number} is above {high}\n  require {number} is above {low}", "above", "below"),
    ("require {number} is not above {high} or {number} is above {high}", " or {number}", " or w"),
]


def unfailing(rng, faulty):
    template, old, new = rng.choice(UNFAILING)
    if not faulty:
        template = template.replace(old, new, 1)
    lines = template.format(
        text=rng.choice(["colour", "colour of crate"]),
        number=rng.choice(["weight", "weight of crate"]),
        low=rng.choice(["-1", "0", "4.99"]),
        high=rng.choice(["5.01", "100"]),
    )
    crate = {"colour": "red", "weight": 5}
    answer = {"w": 5} if " w " in lines else {}
    for name, value in crate.items():
        if f"{name} of crate" in lines:
            answer["crate"] = {name: value}
        elif name in lines:
            answer[name] = value
    return Addition(lines, CANNOT_FAIL if faulty else None, answer)


def never_given(rng, faulty):
    template = rng.choice(
        [
            'forbid lint is "{}"',
            'require lint is not equal to "{}"',
            'require lint is "pass" or lint is "{}"',
            'when lint is "{}"\n  require lint is "pass"',
            'remember a value called broken with "{}"\nforbid lint is broken',
            'remember a list called broken with "fail" and "{}"\nforbid broken includes lint',
        ]
    )
    word = rng.choice(["failed", "error", "red"])
    if not faulty:
        # With "fail" beside "pass", the rule would allow all that the probe gives.
        word, template = "fail", template.replace(" or lint is", " and lint is not equal to")
    fault = NEVER_GIVEN if faulty else None
    return Addition(template.format(word), fault, verdicts={"lint": "pass"})


def not_the_agents(rng, faulty):
    own, name, earlier, later = rng.choice(
        [
            ("warnings", "warnings-before", 3, 4),
            ("start", "today", date(2030, 1, 1), date(2030, 1, 2)),
            ("start", "now", "2030-01-01T10:00:00Z", "2030-01-01T11:00:00Z"),
        ]
    )
    lines = rng.choice([f"require {own} is below {name}", f"forbid {name} is not above {own}"])
    if faulty:
        return Addition(lines, NOT_THE_AGENTS, {own: earlier, name: later})
    return Addition(lines, None, {own: earlier}, given={name: later})


def addition(rng):
    write = rng.choice([unfailing, never_given, not_the_agents])
    return write(rng, faulty=rng.random() < 0.5)


def mismatch_passes(node, wanted=True):
    """Whether a mismatch with some unquoted word helps a claim. `wanted` is the truth that does."""
    match node:
        case list():
            return any(mismatch_passes(part, wanted) for part in node)
        case o.Compare(right=o.Word()):
            return o.EQUALS[node.word] != wanted
        case o.Join():
            return mismatch_passes(node.groups, wanted)
        case o.Rule():
            in_condition = mismatch_passes(node.condition, node.verb == "require")
            return in_condition or mismatch_passes(node.unless)
        case o.When():
            return mismatch_passes(node.guard, False) or mismatch_passes([node.unless, node.body])
        case o.Choose():
            in_guard = mismatch_passes(node.guard, False)
            return in_guard or mismatch_passes([node.guard, node.then, node.otherwise])
        case o.Each() | o.Call():
            return mismatch_passes(node.rule)
    return False

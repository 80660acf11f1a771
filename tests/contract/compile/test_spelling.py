"""A contract as people write it means what its clean form means, or is refused with the cause."""

import itertools

import pytest

from liminate_invariant import Contract, ContractError
from liminate_invariant._contract.compile.source import clean

CLEAN = 'forbid share is above 0.5\nwhen build is "red"\n  forbid note is "a # b"'
ANSWERS = [
    ({"share": 0.5, "build": "red", "note": "a"}, [True, True]),
    ({"share": 0.9, "build": "red", "note": "a # b"}, [False, False]),
    ({"share": 0.9, "build": "green", "note": "a # b"}, [False, True]),
]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n  ", "\n\t"),
        CLEAN.replace(" is ", "\tis\u00a0"),
        CLEAN.replace("\n", "  # don't\n") + " -- it's policy",
        "# rules\n-- more\nabout money\n\n" + CLEAN,
        "\n    " + CLEAN.replace("\n", "\n    ") + "\n    ",
        CLEAN.replace("\n", "\n    "),
        CLEAN.replace('"red"', "“red”").replace('"a # b"', "„a # b“"),
        CLEAN.replace('"red"', "‘red’").replace('"', "'"),
        CLEAN.replace("0.5", ".5"),
        CLEAN.replace("0.5", "+0.5."),
        CLEAN.replace("forbid share", "Forbid Share").replace("when", "WHEN"),
        CLEAN.replace('"red"', '"red":'),
        CLEAN.replace("\n  ", "\n\n# why\n  "),
    ],
)
def test_it_means_what_its_clean_form_means(judge, text):
    for answer, expected in ANSWERS:
        assert [verdict.passed for verdict in judge(text, answer)] == expected


def test_the_quick_way_with_a_simple_line_gives_what_the_long_way_gives():
    words = ["a", "B-2_", "a--b", "--", "007", "9" * 61, "a" * 257, '"x y"', '"é "', '" "', '"', ""]

    def outcome(line):
        try:
            return clean(line, 1)
        except ContractError as error:
            return str(error)

    for line in map(" ".join, itertools.product(words, repeat=3)):
        assert outcome(line) == outcome(line + " # A comment takes it the long way."), line


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "rules.limn"
    path.write_bytes('forbid city is "Köln"\r\n'.encode(encoding))
    assert Contract(path) == Contract('forbid city is "Köln"')


def test_a_legacy_code_page_is_refused_and_not_guessed(tmp_path):
    path = tmp_path / "rules.limn"
    path.write_bytes('\nforbid city is "Köln"'.encode("cp1252"))
    with pytest.raises(ContractError, match="line 2 is not UTF-8"):
        Contract(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ContractError, match=r"nowhere\.limn"):
        Contract(tmp_path / "nowhere.limn")


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("require x >= 5", "is not below"),
        ("require x<=5", "is not above"),
        ("require x != 5", "is not equal to"),
        ("require x is at least 5", "is not below"),
        ("require x is not green", "is not equal to"),
        ('require x is not "green"', "is not equal to"),
        ("require x is in allowed", "includes"),
        ('require x is eqal to "x"', "'equal'"),
        ('forbid x is "a" or "b"', "Repeat the name"),
        ("require x is above 1 and below 9", "Repeat the name"),
        ('remember a list called l with "a", "b"', "with 'and'"),
        ("require x is not blank", "forbid NAME is empty"),
        ("forbid each l in ls n is 1", "each LIST forbid"),
        ("requre x is 5", "'require'"),
        ("require x is above 1,000", "thousands"),
        ("require x is above 0,5", "decimal point"),
        ("require x is above 85%", "plainly"),
        ("require x is !done", "quotes"),
        ("require x is above $60", "plainly"),
        ("require x is above ٣", "plainly"),
        ('require x is above "5"', "without quotes"),
        ("require x is \u200bgreen", r"\u200b"),
        ('require x is "open', "not closed"),
        ("require x is 'open", "not closed"),
        ('forbid x is "a” or x is “b"', "pair up"),
        ('forbid x is "red "', "space"),
        ("require (x is 1)", "brackets"),
        ("remember a number called count with 5", "word of the language"),
        ("require x is 5 // five", "comment"),
        ("rules.limn", "Path"),
        ("conf/rules.limn", "Path"),
        ("when x is 1", "no body"),
        ('until "2026-02-30" require x is 1', "not a date"),
        ('starting "2027-01-01" until "2026-01-01" require x is 1', "ends before"),
    ],
)
def test_an_error_gives_the_line_and_a_likely_mend(line, mend):
    with pytest.raises(ContractError) as caught:
        Contract(f"require fine is 1\n\n{line}")
    assert caught.value.line == 3
    assert mend in str(caught.value)
    assert "§" not in str(caught.value)


def test_indentation_that_leaves_a_block_in_doubt_is_refused():
    with pytest.raises(ContractError, match="line 3: Its indentation"):
        Contract("when x is 1\n      forbid y is 1\n    require z is 1")

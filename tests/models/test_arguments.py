"""The declared types of public arguments: what they accept, and what their messages keep back."""

from types import MappingProxyType

import pytest

from liminate_invariant import (
    Check,
    Guard,
    Limit,
    Member,
    NarratiaReference,
    OptionError,
    Probe,
    probes,
    simple,
)

SECRET = "postgresql://ann:hunter2@db/runs"


@pytest.mark.parametrize(
    "make",
    [
        Probe,
        Check,
        simple,
        NarratiaReference,
        lambda text: Member(text, ["a"]),
        lambda text: Guard(store=text),
        lambda text: Guard(on_event=text),
        lambda text: probes.command(["a", text, 1]),
        lambda text: probes.command(["a", f"{text}\0"]),
        lambda text: probes.command(["a"], env=text),
        lambda text: probes.command(["a"], env={"DB": text, "N": 1}),
    ],
)
def test_a_misplaced_secret_is_not_shown(make):
    with pytest.raises(OptionError) as raised:
        make(SECRET)
    assert "hunter2" not in str(raised.value)


def test_iterables_and_subclasses_are_taken():
    assert Member(print, iter(["a"])).owns == Member(print, {"a": 1}).owns == ("a",)
    assert Check(bool, fails_on=KeyError).fails_on == (KeyError,)
    assert "env" in probes.command(["a"], env=MappingProxyType({"A": "1"})).settings


def test_nothing_is_converted_that_was_a_mistake():
    with pytest.raises(OptionError, match="at_most must be a number"):
        Limit(at_most="5", scope="all")
    with pytest.raises(OptionError, match="limits must be a list of Limit"):
        Guard().rule("pay", limits=[{"at_most": 5, "scope": "all"}])
    with pytest.raises(OptionError, match="argv must be a list"):
        probes.command({"pytest", "-q"})


def test_a_list_with_the_wrong_items_is_not_blamed_for_being_a_list():
    with pytest.raises(OptionError, match="not this list"):
        probes.command(["sleep", 1])
    with pytest.raises(OptionError, match="not an empty list"):
        probes.command([])


def test_a_number_too_long_to_print_is_refused_in_words():
    with pytest.raises(OptionError, match="too large"):
        Probe(int, timeout=10**5000)
    with pytest.raises(OptionError, match="session_timeout must be"):
        Guard(session_timeout=10**5000)

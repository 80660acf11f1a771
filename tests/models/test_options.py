import pytest

from liminate_invariant import OptionError, Probe
from liminate_invariant._models.policy import PolicyOptions, make_policy


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_cycles", 0),
        ("max_cycles", True),
        ("max_cycles", 2.0),
        ("max_cycles", "3"),
        ("max_cycles", None),
        ("stall_after", 1),
        ("stabilization_k", 0),
        ("confirm_samples", 0),
        ("flaky_threshold", 1),
        ("flaky_threshold", -0.1),
        ("flaky_threshold", float("nan")),
        ("acquisition_budget", -1),
        ("token_budget", 0),
        ("timeout", 0),
        ("timeout", float("nan")),
        ("agent_timeout", "5"),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(OptionError, match=name):
        make_policy(**{name: value})


def test_every_policy_field_is_a_keyword_argument():
    assert make_policy().keys() == PolicyOptions.__optional_keys__


@pytest.mark.parametrize("setting", [{"samples": 0}, {"timeout": -1}, {"independent": "no"}])
def test_a_bad_probe_setting_is_named(setting):
    with pytest.raises(OptionError, match=next(iter(setting))):
        Probe(int, **setting)


def test_a_probe_must_be_a_function():
    with pytest.raises(OptionError, match="not str"):
        Probe("pass")


def test_wrapping_a_probe_keeps_what_is_not_given_again():
    assert Probe(int).timeout == 600
    wrapped = Probe(Probe(int, samples=2, timeout=5, independent=True), timeout=9)
    assert wrapped == Probe(int, samples=2, timeout=9, independent=True)

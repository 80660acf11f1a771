"""A compiled contract is cached, and can be pickled."""

import pickle

import pytest

from liminate_invariant import Contract, OptionError
from liminate_invariant._contract import contract_state
from liminate_invariant._contract.caching import MAX_CACHED


def test_a_contract_survives_pickling_with_its_settings(quotes_pack):
    contract = Contract("cite q from doc\nrequire q is r", inputs=["r"], domain_packs=[quotes_pack])
    copy = pickle.loads(pickle.dumps(contract))
    assert (copy, copy.inputs) == (contract, contract.inputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": b"require x is y"}, "A contract must be text or a Path, not bytes"),
        ({"strict": 0}, "strict must be True or False, not 0"),
        ({"inputs": {1: "text"}}, "inputs must be a list of names"),
        ({"optional": "x"}, "optional must be a list of names"),
        ({"domain_packs": {"name": "quotes"}}, "domain_packs must be a list of packs"),
        ({"domain_packs": [5]}, "A domain pack must be a DomainPack"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(arguments, message):
    with pytest.raises(OptionError, match=message):
        Contract(**{"source": "require x is y"} | arguments)


@pytest.mark.parametrize("collect", [tuple, set, iter, lambda names: dict.fromkeys(names, "any")])
def test_names_may_come_in_any_collection(collect):
    contract = Contract("require x is y", inputs=collect(["y"]), optional=collect(["x"]))
    assert contract == Contract("require x is y", inputs=["y"], optional=["x"])


def still_cached(texts):
    """How many of these, compiled in order, are then in the cache."""
    compiled = {text: contract_state(Contract(text)).compiled for text in texts}
    # Newest first, so that a miss can only push out what has been counted.
    return sum(
        contract_state(Contract(text)).compiled is compiled[text] for text in reversed(texts)
    )


def test_the_cache_is_bounded_in_number():
    assert still_cached([f"require x is {n}" for n in range(2 * MAX_CACHED)]) == MAX_CACHED


def test_the_cache_is_bounded_in_size_but_holds_two_of_any_size():
    assert still_cached([f"# {'-' * 30_000}\nrequire x is {n}" for n in range(5)]) == 3
    assert still_cached([f"# {'-' * 120_000}\nrequire x is {n}" for n in range(4)]) == 2

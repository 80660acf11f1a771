"""A compiled contract is cached, and can be pickled."""

import pickle

from liminate_invariant import Contract
from liminate_invariant._contract.contract import MAX_CACHED


def test_a_contract_survives_pickling_with_its_settings(quotes_pack):
    contract = Contract("cite q from doc\nrequire q is r", inputs=["r"], domain_packs=[quotes_pack])
    copy = pickle.loads(pickle.dumps(contract))
    assert (copy, copy.inputs) == (contract, contract.inputs)


def still_cached(texts):
    """How many of these, compiled in order, are then in the cache."""
    compiled = {text: Contract(text)._compiled for text in texts}
    # Newest first, so that a miss can only push out what has been counted.
    return sum(Contract(text)._compiled is compiled[text] for text in reversed(texts))


def test_the_cache_is_bounded_in_number():
    assert still_cached([f"require x is {n}" for n in range(2 * MAX_CACHED)]) == MAX_CACHED


def test_the_cache_is_bounded_in_size_but_holds_two_of_any_size():
    assert still_cached([f"# {'-' * 30_000}\nrequire x is {n}" for n in range(5)]) == 3
    assert still_cached([f"# {'-' * 120_000}\nrequire x is {n}" for n in range(4)]) == 2

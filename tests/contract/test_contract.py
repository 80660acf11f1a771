"""A compiled contract is cached, and can be pickled."""

import pickle
from pathlib import Path

from liminate_invariant import Contract
from liminate_invariant._contract.contract import MAX_CACHED

DATA = Path(__file__).parents[1] / "data"


def test_a_contract_survives_pickling_with_its_settings(quotes_pack):
    contract = Contract("cite q from doc\nrequire q is r", inputs=["r"], domain_packs=[quotes_pack])
    copy = pickle.loads(pickle.dumps(contract))
    assert (copy, copy.inputs) == (contract, contract.inputs)


def test_contracts_pickled_by_the_first_release_load(passes, quotes_pack):
    """Commit 4670c14 wrote the file, from these two contracts."""
    plain, full = pickle.loads((DATA / "contracts-0.2.0.pickle").read_bytes())
    assert plain == Contract("require amount is not above 100")
    assert full == Contract(
        "cite q from doc\nrequire due is below limit",
        inputs={"due": "date", "limit": "date"},
        strict=True,
        domain_packs=[quotes_pack],
    )
    assert passes(plain, {"amount": 100})
    assert not passes(plain, {"amount": 101})
    answer = {"q": "sky", "doc": "the sky is blue", "due": "2026-01-01", "limit": "2026-01-02"}
    assert passes(full, answer)
    assert not passes(full, answer | {"q": "sea"})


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

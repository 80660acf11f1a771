"""Sends a contract to another process, which compiles it with the packs that it has."""

from collections.abc import Iterable
from typing import Any

from .._contract import Contract, Pack, compile_stored, load_packs, no_contract, stored_settings
from .._models.errors import OptionError
from ._wire import ContractRequest

# They are for the whole process, so that a `Replayer` finds them too. A fingerprint is a hash of
# the pack's words, so every process that knows it compiles alike.
_PACKS: dict[str, Pack] = {}


def register_packs(domain_packs: Iterable[Any] | None) -> None:
    for pack in load_packs(domain_packs):
        _PACKS[pack.fingerprint] = pack


def request_for(contract: Contract) -> ContractRequest:
    recipe = stored_settings(contract)
    return ContractRequest(contract.text, recipe, recipe.packs)


def packs_of(request: ContractRequest) -> list[Pack]:
    for fingerprint in request.packs:
        if fingerprint not in _PACKS:
            raise OptionError(
                f"The worker lacks the domain pack {fingerprint.rpartition(' ')[0]!r}, or has "
                "another version of it. Give it to worker() in domain_packs."
            )
    return [_PACKS[fingerprint] for fingerprint in request.packs]


def contract_of(request: ContractRequest) -> Contract:
    """For a request that has its recipe."""
    assert request.recipe is not None
    if not request.text:
        return no_contract()
    return compile_stored(request.recipe, request.text, packs_of(request))

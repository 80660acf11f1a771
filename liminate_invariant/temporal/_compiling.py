"""Makes a run's rules and obligations again from what a history holds."""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Any

from liminate_coverage import CoverageRequest

from .._contract import Contract, Rules, bind, load_packs
from .._coverage.obligations import Obligations
from .._models.errors import OptionError
from ._wire import Terms

# For the whole process, since a workflow cannot reach its worker. A fingerprint is a hash of the
# pack's words, so every process that knows it compiles alike.
_PACKS: dict[str, Any] = {}


def register_packs(domain_packs: Iterable[Any] | None) -> None:
    _PACKS.update({pack.fingerprint: pack for pack in load_packs(domain_packs)})


def contract_of(terms: Terms) -> Contract:
    recipe = terms.recipe
    for missing in (name for name in recipe.packs if name not in _PACKS):
        raise OptionError(
            f"The worker lacks the domain pack {missing.rpartition(' ')[0]!r}, or has another "
            "version of it. Give it to worker() in domain_packs."
        )
    packs = [_PACKS[name] for name in recipe.packs]
    inputs = dict(recipe.inputs)
    return Contract(terms.contract, inputs=inputs, strict=recipe.strict, domain_packs=packs)


def rules_of(terms: Terms, today: date) -> Rules:
    return bind(contract_of(terms), tuple(terms.probes), today)


def obligations_of(declared: CoverageRequest) -> Obligations:
    return _obligations(declared.model_dump_json())


@lru_cache(maxsize=64)
def _obligations(declared: str) -> Obligations:
    request = CoverageRequest.model_validate_json(declared)
    return Obligations(request.graph, list(request.invariants))

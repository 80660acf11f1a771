"""The signature that ties evidence to one version of an invariant."""

import hashlib
from collections.abc import Mapping
from typing import Any, Final

from ._request import Invariant, Membership
from ._shape import read_invariant

COVERAGE_MODEL: Final = "ci007-dag-v1"


def signature(invariant: Invariant | Mapping[str, Any]) -> str:
    """The SHA-256 of the normalised invariant in RFC 8785 form. It authenticates nothing."""
    return sign(normalize(read_invariant(invariant, ("invariants", 0))))


def normalize(invariant: Invariant) -> Invariant:
    """Make `values` a sorted set. Canonical JSON tells 1 from true, which Python does not."""
    if not isinstance(invariant, Membership):
        return invariant
    distinct = {_canonical(value): value for value in invariant.values}
    return invariant.model_copy(update={"values": tuple(distinct[k] for k in sorted(distinct))})


def sign(normalized: Invariant) -> str:
    signed = {"coverage_model": COVERAGE_MODEL, "invariant": normalized.model_dump(mode="json")}
    return hashlib.sha256(_canonical(signed)).hexdigest()


def _canonical(value: Any) -> bytes:
    import rfc8785

    return rfc8785.dumps(value)

"""Compiles a contract once and evaluates it often. No other layer imports the engine."""

from .compile.source import read_file
from .contract import (
    Contract,
    ContractSource,
    StoredSettings,
    as_contract,
    cached_per_contract,
    probes_read,
    stored_settings,
)
from .evaluate.inputs import Invalid, as_number
from .evaluate.judging import PASSED, ClaimVerdict
from .introspection import (
    InputBound,
    NotABound,
    bounds_of,
    fields_read,
    literals_of,
    texts_compared_with,
)
from .packs import Pack, load_packs
from .rules import Claim, Rules, bind, with_handlers
from .solver.consistency import adds_constraint, find_conflict
from .solver.handlers import ProposedHandler, check_proposal

__all__ = [
    "PASSED",
    "Claim",
    "ClaimVerdict",
    "Contract",
    "ContractSource",
    "InputBound",
    "Invalid",
    "NotABound",
    "Pack",
    "ProposedHandler",
    "Rules",
    "StoredSettings",
    "adds_constraint",
    "as_contract",
    "as_number",
    "bind",
    "bounds_of",
    "cached_per_contract",
    "check_proposal",
    "fields_read",
    "find_conflict",
    "literals_of",
    "load_packs",
    "probes_read",
    "read_file",
    "stored_settings",
    "texts_compared_with",
    "with_handlers",
]

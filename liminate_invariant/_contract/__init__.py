"""Compiles a contract once and evaluates it often. No other layer imports the engine."""

from .caching import Recent
from .contract import Contract, ContractSource, Recipe, as_contract, probes_read, recipe_of
from .evaluate.inputs import Invalid, as_number
from .evaluate.judging import PASSED, Verdict
from .introspection import Limit, NoLimit, fields_read, limits_of, mentioned, texts_met
from .packs import load_packs
from .rules import Claim, Rules, bind, with_handlers
from .solver.consistency import adds_constraint, find_conflict
from .solver.handlers import Handler, fit_handler

__all__ = [
    "PASSED",
    "Claim",
    "Contract",
    "ContractSource",
    "Handler",
    "Invalid",
    "Limit",
    "NoLimit",
    "Recent",
    "Recipe",
    "Rules",
    "Verdict",
    "adds_constraint",
    "as_contract",
    "as_number",
    "bind",
    "fields_read",
    "find_conflict",
    "fit_handler",
    "limits_of",
    "load_packs",
    "mentioned",
    "probes_read",
    "recipe_of",
    "texts_met",
    "with_handlers",
]

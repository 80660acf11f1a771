"""Compiles a contract once and evaluates it often. No other layer imports the engine."""

from .caching import Recent
from .consistency import adds_constraint, find_conflict
from .contract import Contract, ContractSource, Recipe, as_contract, probes_read, recipe_of
from .handlers import Handler, fit_handler
from .judging import PASSED, Verdict
from .limits import Limit, NoLimit, limits_of
from .mentions import fields_read, mentioned, texts_met
from .packs import load_packs
from .reading import Invalid, as_number
from .rules import Claim, Rules, bind, with_handlers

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

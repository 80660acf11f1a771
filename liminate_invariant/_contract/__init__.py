"""Compiles a contract once and evaluates it often. No other layer imports the engine."""

from .contract import Contract, ContractSource, as_contract
from .judging import Verdict
from .limits import Limit, NoLimit, fields_read, limits_of, mentioned, texts_met
from .reading import Invalid, same
from .rules import Claim, Rules, bind

__all__ = [
    "Claim",
    "Contract",
    "ContractSource",
    "Invalid",
    "Limit",
    "NoLimit",
    "Rules",
    "Verdict",
    "as_contract",
    "bind",
    "fields_read",
    "limits_of",
    "mentioned",
    "same",
    "texts_met",
]

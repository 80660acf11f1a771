"""Compiles a contract once and evaluates it often. No other layer imports the engine."""

from .contract import Contract, as_contract
from .judging import Verdict
from .reading import Invalid, same
from .rules import Claim, Rules, bind

__all__ = ["Claim", "Contract", "Invalid", "Rules", "Verdict", "as_contract", "bind", "same"]

"""Why a call is not passed on, though no rule has judged it."""

import logging

from .._models.errors import InvariantError

log = logging.getLogger("liminate_invariant.proxy")


class Refusal(InvariantError):
    """Its text is for the model. `values` quotes the call's arguments, and so is not logged."""

    def __init__(self, reason: str, values: str = "") -> None:
        super().__init__(f"{reason} {values}".rstrip())
        self.reason = reason

"""The calls that an agent finds in its task: masked copies of those that the run keeps."""

from copy import deepcopy
from functools import partial

from .._models.effects import Call, call_masked_by_default
from .._support.growing import GrowingMap
from .._support.masking import default_mask


class ToldCalls:
    """Follows one run. Each task lists all calls so far, but each is masked and copied once."""

    def __init__(self) -> None:
        self._known: object = None
        self._masked: GrowingMap[Call, Call]
        self._copied: GrowingMap[Call, Call] = GrowingMap(deepcopy)

    def __call__(self, calls: list[Call]) -> list[Call]:
        mask = default_mask()
        known = mask, mask.known()
        if known != self._known:  # An earlier call may hold a secret that was learned only now.
            self._known = known
            self._masked = GrowingMap(partial(call_masked_by_default, mask=mask))
        masked = self._masked(calls)
        copies = self._copied(masked)
        if copies != masked:  # The agent has edited a call in an earlier task.
            self._copied = GrowingMap(deepcopy)
            copies = self._copied(masked)
        return copies

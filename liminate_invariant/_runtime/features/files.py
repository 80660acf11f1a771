"""Tells the core when the agent has changed a file that its rules came from."""

from collections.abc import Mapping

from ..._core.messages import JudgeChanged
from ..driver import Driver, Feature
from ..judge_files import changed

AT_WORK = ("asking", "probing")


class PinnedFiles(Feature):
    """The contract, its packs and the settings, by their digests."""

    def __init__(self, pinned: Mapping[str, str]) -> None:
        self._pinned = pinned

    def before_step(self, driver: Driver) -> None:
        if driver.state.phase in AT_WORK and (paths := changed(self._pinned)):
            driver.tell(JudgeChanged(paths))

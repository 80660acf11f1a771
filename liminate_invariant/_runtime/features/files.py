"""Tells the core when the agent has changed a file that judges it."""

from collections.abc import Mapping

from ..._core.messages import Command, JudgeChanged, Observation, TreeWatched
from ..._support.calls import call
from ..driver import Driver, Feature, Perform
from ..judge_files import Watch, changed

_AT_WORK = ("asking", "probing")


class PinnedFiles(Feature):
    """The contract, its packs and the settings, by their digests."""

    def __init__(self, pinned: Mapping[str, str]) -> None:
        self._pinned = pinned

    def before_step(self, driver: Driver) -> None:
        if driver.state.phase in _AT_WORK and (paths := changed(self._pinned)):
            driver.tell(JudgeChanged(paths))


class WatchedFiles(Feature):
    """The files that probes judge with, against a baseline of the work tree."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    async def start(self, driver: Driver) -> None:
        if not driver.state.files.watched_tree:
            driver.tell(TreeWatched(await call(self._watch.begin)))

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        observation = await perform(command)
        if driver.state.phase in _AT_WORK:
            paths = await call(self._watch.touched, driver.state.files.watched_tree)
            driver.tell(JudgeChanged(paths, of_probes=True))
        return observation

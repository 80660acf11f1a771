"""Tells the core when the agent has changed a file that its rules came from."""

from collections.abc import Mapping

from ..._core.messages import JudgeChanged
from ..driver import Driver, Feature
from ..judge_edits import content_of, judge_edit
from ..judge_files import changed, digest_of

AT_WORK = ("asking", "probing")
_REASON = "It decides how work is judged, and this work was judged without the edit."


class PinnedFiles(Feature):
    """The contract, its packs and the settings, by their digests."""

    def __init__(self, pinned: Mapping[str, str], earlier: Mapping[str, bytes | None]) -> None:
        self._pinned = pinned
        self._earlier = dict(earlier)

    async def start(self, driver: Driver) -> None:
        for path in self._pinned.keys() - self._earlier.keys() - set(changed(self._pinned)):
            self._earlier[path] = content_of(path)

    def before_step(self, driver: Driver) -> None:
        if driver.state.phase not in AT_WORK:
            return
        for path in changed(self._pinned):
            digests = self._pinned[path], digest_of(path)
            edit = judge_edit(path, _REASON, digests, self._earlier.get(path))
            driver.tell(JudgeChanged(edit, f"{edit.path} holds the rules, and has changed."))

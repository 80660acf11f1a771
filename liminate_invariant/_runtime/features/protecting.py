"""Tells the core when the agent has changed a file that a probe judges with."""

import shlex
from pathlib import Path

import anyio

from ..._core.messages import Ask, Command, JudgeChanged, Observation, SnapshotTaken
from ..._core.state import FilesSlot, Snapshot
from ..._models.errors import InputError
from ..._models.probing import ProbeError
from ..._support.calls import call
from ..._worktree.paths import shown
from ..._worktree.trees import Baseline
from ..._worktree.view import top_of
from ..driver import Driver, Feature, Perform
from ..snapshot import Declared, compare, take
from .files import AT_WORK


class ProtectedFiles(Feature):
    """Compares the files that probes judge with to the run's `Snapshot`, around each command."""

    def __init__(self, declared: Declared, how_to_accept: str) -> None:
        self._declared, self._how_to_accept = declared, how_to_accept
        self._has_checked = False

    async def start(self, driver: Driver) -> None:
        driver.tell(SnapshotTaken(await call(completed, self._declared, driver.state.files)))

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        # A resume may measure without asking, and a forged script may put itself back as it runs.
        if not self._has_checked and not isinstance(command, Ask):
            await self._check(driver)
        try:
            return await perform(command)
        finally:
            # An agent that was cut off may have made its edit already.
            with anyio.CancelScope(shield=True):
                await self._check(driver)

    async def _check(self, driver: Driver) -> None:
        if driver.state.phase in AT_WORK:
            self._has_checked = True
            snapshot = driver.state.files.snapshot
            found = await call(refusals_of, self._declared, snapshot, self._how_to_accept)
            if driver.state.phase in AT_WORK:
                driver.tell(JudgeChanged(list(found), found))


def completed(declared: Declared, slot: FilesSlot) -> Snapshot:
    """The run's snapshot, with the files of any probe that it does not cover yet."""
    known = slot.snapshot or {}
    lacking = {key: files for key, files in declared.items() if key not in known}
    baseline = None
    if lacking and slot.watched_tree:
        folder = Path(next(iter(lacking.values())).folder).resolve()
        try:
            baseline = Baseline(slot.watched_tree, top_of(folder))
        except FileNotFoundError as error:
            raise InputError(str(error)) from None
    return {**known, **take(lacking, baseline)}


def refusals_of(declared: Declared, snapshot: Snapshot, how_to_accept: str) -> dict[str, str]:
    """Maps each protected file that has changed to advice on how a person can accept the edit."""
    try:
        edits = compare(declared, snapshot)
    except (ProbeError, OSError) as error:
        raise InputError(f"The files that a probe judges with cannot be read: {error}") from None
    found = {}
    for edit in [edit for edit in edits if not edit.allowed][:20]:
        path = shown(edit.path, "")
        flag = shlex.quote(f"{edit.probe}=!{path}")
        found[path] = how_to_accept.format(path=path, quoted=shlex.quote(path), exempt=flag)
    return found

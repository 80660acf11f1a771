"""Tells the core when the agent has changed a file that a probe judges with."""

import os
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
from ..._worktree.view import View, top_of
from ..driver import Driver, Feature, Perform
from ..judge_edits import content_of, judge_edit
from ..snapshot import ChangedFile, Declared, compare, take
from .files import AT_WORK

_MOST_KEPT = 200
_LARGEST_KEPT = 200_000


class ProtectedFiles(Feature):
    """Compares the files that probes judge with to the run's `Snapshot`, around each command."""

    def __init__(self, declared: Declared, how_to_accept: str) -> None:
        self._declared = declared
        self._how_to_accept = how_to_accept
        self._has_checked = False
        self._earlier: dict[str, bytes] = {}

    async def start(self, driver: Driver) -> None:
        driver.tell(SnapshotTaken(await call(completed, self._declared, driver.state.files)))
        if not driver.state.files.watched_tree:
            self._earlier = await call(_unchanged, self._declared, driver.state.files.snapshot)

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
            for news in await call(self._changes, driver.state.files):
                if driver.state.phase in AT_WORK:
                    driver.tell(news)

    def _changes(self, slot: FilesSlot) -> list[JudgeChanged]:
        found = []
        view = None
        for one in refused(self._declared, slot.snapshot or {}):
            earlier = self._earlier.get(one.file)
            if slot.watched_tree:
                root = top_of(Path(next(iter(self._declared.values())).folder).resolve())
                view = view or View(root, Baseline(slot.watched_tree, root))
                earlier = view.read(view.near(one.file))
            reason = f"The probe {one.probe} judges with it, and ran with the edit in place."
            edit = judge_edit(one.file, reason, one.digests, earlier)
            found.append(JudgeChanged(edit, complaint(one, self._how_to_accept), one.probe))
        return found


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


def _unchanged(declared: Declared, snapshot: Snapshot) -> dict[str, bytes]:
    """The contents of files that are as the snapshot has them, so that a review can show a diff."""
    files: set[str] = set()
    for key, judges in declared.items():
        folder = Path(judges.folder).resolve()
        files.update(os.path.normpath(folder / path) for path in snapshot[key])
    files -= {one.file for one in compare(declared, snapshot)}
    small = []
    for file in sorted(files):
        if os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_KEPT:
            small.append(file)
    return {file: content_of(file) for file in small[:_MOST_KEPT]}


def refused(declared: Declared, snapshot: Snapshot) -> list[ChangedFile]:
    """The protected files that have changed, and that nobody has allowed to."""
    try:
        return [one for one in compare(declared, snapshot) if not one.allowed]
    except (ProbeError, OSError) as error:
        raise InputError(f"The files that a probe judges with cannot be read: {error}") from None


def complaint(changed: ChangedFile, how_to_accept: str) -> str:
    path = shown(changed.path, "")
    flag = shlex.quote(f"{changed.probe}=!{path}")
    advice = how_to_accept.format(path=path, quoted=shlex.quote(path), exempt=flag)
    return f"{path} is a probe's own file, and has changed. {advice}"

"""Lets the edits that a person has approved become part of later baselines."""

import contextlib
from pathlib import Path

from ..._models.errors import InvariantError
from ..._models.result import InvariantResult
from ..._support.calls import call
from ..._worktree.git import Store
from ..._worktree.refusals import forget_refusals, refusals
from ..._worktree.view import top_of
from ..driver import Driver, Feature, Rest
from ..snapshot import forget_refusal_of


class Approving(Feature):
    """Clears the record of refused edits once a run passes with an approval.

    While an edit is on that record, each new baseline uses the file as it was before the edit.
    """

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        result = await rest()
        if result.converged and result.review:
            await call(_accept, [Path(edit.file) for edit in result.review.edits if edit.file])
        return result


def _accept(files: list[Path]) -> None:
    # If the cache cannot be written, the edits only come up for review again.
    with contextlib.suppress(OSError, InvariantError):
        roots = set()
        for file in files:
            root = top_of(file.parent)
            forget_refusal_of(root, file.relative_to(root).as_posix())
            roots.add(root)
        # The tests have passed on the whole tree, so none of its edits is refused any longer.
        for store in map(Store.create, roots):
            forget_refusals(store, refusals(store))

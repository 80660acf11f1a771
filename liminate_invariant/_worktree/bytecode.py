"""Keeps Python's bytecode out of the project, where it could be stale or forged."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from .space import cache_folder


def bytecode_folder() -> Path:
    # Among the stores, so that it too is cleared away from time to time.
    return cache_folder() / "baselines" / "bytecode"


def forget_bytecode(root: Path, dependencies: Sequence[str] = ()) -> None:
    """Delete a tree's bytecode. Python would reuse it after an edit that keeps a file's size and
    its time to the second."""
    mirror = bytecode_folder() / root.relative_to(root.anchor)
    spared = {str(mirror / path) for path in dependencies}
    entered = []
    for folder, folders, files in os.walk(mirror):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in spared]
        entered.append(folder)
        for name in files:
            Path(folder, name).unlink(missing_ok=True)
    for folder in reversed(entered):
        with contextlib.suppress(OSError):
            os.rmdir(folder)

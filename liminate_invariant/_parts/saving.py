"""Replaces a file so that a crash leaves either the old content or the new."""

import os
import shutil
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    target = path.resolve()  # A link stays a link.
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

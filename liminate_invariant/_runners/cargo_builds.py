"""Keeps Cargo from running what it built from other text.

Cargo takes a build to be fresh if no source is newer. It looks neither at what the files hold nor
at which copy of the project they were in.
"""

import contextlib
import os
import re
import tomllib
from pathlib import Path

from .command import Command
from .modules import text_of

# A `.d` file has one such line for each input. Absolute paths belong to a registry's crates.
_OWN_INPUT = re.compile(r"^(?![/#]|\w:)(.+):$", re.MULTILINE)


def workspace_of(command: Command) -> Path | None:
    """Find the root of the command's Cargo workspace, or None if its folder lies in no crate."""
    folders = [command.folder, *command.folder.parents]
    inside = [folder for folder in folders if folder.is_relative_to(command.root)]
    crates = [folder for folder in inside if (folder / "Cargo.toml").is_file()]
    for folder in crates:
        if re.search(r"^\s*\[workspace[\].]", text_of(folder / "Cargo.toml"), re.MULTILINE):
            return folder
    return crates[0] if crates else None


def with_own_builds(command: Command) -> Command:
    """Give a scratch copy its own target folder, so the work tree never reuses its builds."""
    target = (workspace_of(command) or command.folder) / "target"
    if not target.resolve().is_relative_to(command.root.resolve()):
        target = target.with_name("target-of-copy")
    for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"):
        command = command.with_variable(name, str(target))
    return command


def forget_stale_builds(command: Command, workspace: Path) -> None:
    """Delete the fingerprints of builds that may be stale, so that Cargo builds them again."""
    target = _build_folder(command, workspace)
    # Another checkout may have built there last.
    shared = not target.resolve().is_relative_to(command.root.resolve())
    for notes in [*target.glob("*/.fingerprint"), *target.glob("*/*/.fingerprint")]:
        for listing in notes.parent.glob("deps/*.d"):
            names = _OWN_INPUT.findall(text_of(listing))
            inputs = [workspace / name.replace("\\ ", " ") for name in names]
            if not inputs:
                continue
            for note in notes.glob(f"*-{listing.stem.rpartition('-')[2]}/dep-*"):
                with contextlib.suppress(OSError):
                    # Unlike the time of a file's content, that of its last change cannot be set.
                    changed = max(file.stat().st_ctime_ns for file in inputs)
                    if shared or changed > note.stat().st_mtime_ns:
                        note.unlink()


def _build_folder(command: Command, workspace: Path) -> Path:
    home = command.variable("CARGO_HOME") or os.path.expanduser("~/.cargo")
    homes = [folder / ".cargo" for folder in (command.folder, *command.folder.parents)]
    homes.append(Path(home))
    target = command.variable("CARGO_TARGET_DIR") or command.variable("CARGO_BUILD_TARGET_DIR")
    variables = {"build-dir": command.variable("CARGO_BUILD_BUILD_DIR"), "target-dir": target}
    for key, given in variables.items():
        if given:
            return command.folder / given
        for folder in homes:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                settings = tomllib.loads(text_of(folder / "config.toml"))
                return folder.parent / str(settings["build"][key])
    return workspace / "target"

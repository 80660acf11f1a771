"""Resumes a run whose edits under review may include its own contract or settings.

Edited rules must not judge the work, so the earlier ones come from the saved run or the base.
"""

import os
from dataclasses import replace
from pathlib import Path

from .._models.errors import InputError
from .._models.result import InvariantResult, JudgedChange
from .._runtime.spec import Resume, RunSpec
from .._settings.change import WorkTreeChange
from .._settings.files import read_text
from .._settings.model import Settings
from .options.run import RunFlags
from .overrides import run_config

EDITED_SETTINGS = (
    "hint: the edits under review change the settings or a file that they name, and the run does "
    "not keep those. Judge the work with `verify`, which reads them from the base, and approve it "
    "there."
)


def with_stored_contract(
    config: Settings, saved: InvariantResult
) -> tuple[Settings, dict[str, bytes | None]]:
    """If the contract file is under review, settings that read the saved run's contract instead.

    With them comes that text by the file's absolute path, or an empty dict if nothing was replaced.
    """
    contract = config.contract
    if contract is None or not _is_under_review(contract, saved):
        return config, {}

    def read(path: Path) -> str:
        if path == contract:
            return saved.contract
        return read_text(path)

    config = config.with_reader(read)
    return config, {os.path.abspath(contract): saved.contract.encode()}


def has_edited_settings(config: Settings, saved: InvariantResult) -> bool:
    others = [file for file in config.judge_files() if file != config.contract]
    return any(_is_under_review(file, saved) for file in others)


def _is_under_review(file: Path, saved: InvariantResult) -> bool:
    if saved.review is None:
        return False
    edited = [Path(edit.file).resolve() for edit in saved.review.edits if edit.file]
    return file.resolve() in edited


def change_again(flags: RunFlags, judged: JudgedChange) -> tuple[WorkTreeChange, Settings]:
    """The change of a saved `verify`, with the settings of its base."""
    change = WorkTreeChange(judged.base, flags.probes.editable or ())
    settings = change.settings(flags.contract.config, wanted=not flags.contract.no_config)
    probes = replace(flags.probes, base=None, editable=None)
    config = run_config(replace(flags, probes=probes), settings)
    if config.store:
        change.leave_out(config.store)
    return change, config


def as_resumed(spec: RunSpec, judged: JudgedChange, resume: Resume) -> RunSpec:
    """Turn `spec`, which describes the change as it is now, into a resume of a saved `verify`.

    `judged` is the change as the saved `verify` saw it.
    """
    assert spec.change is not None
    # The stored run watches only the files that it knew of.
    if not set(spec.change.edited).issubset(judged.edited) or spec.change.own != judged.own:
        raise InputError(
            "the set of edited settings, contract and workflow files has changed since the change "
            "was verified.\n"
            "hint: run `verify` again."
        )
    change = spec.change.model_copy(update={"chosen": judged.chosen})
    return replace(spec, resume=resume, change=change)

"""`init` and `verify`: set a project up, and judge the change in its work tree."""

import functools
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from ..._models.errors import InputError
from ..exits import PASSED
from ..options.common import ContractFlags, option
from ..options.output import LogFlags, OutputFlags
from ..options.run import (
    ApproveOption,
    CoverageFlags,
    FreshFlag,
    JudgeFlags,
    OutputOption,
    ProbeFlags,
    StoreFlags,
)
from ..streams import reserve_stdout

_NEXT = [
    "liminate-invariant verify    # is the change in this tree done?",
    'liminate-invariant run --agent-preset claude --goal "Fix the rounding bug"',
    "liminate-invariant hook install claude    # or gate the agent while you work with it",
]


def init() -> int:
    """Write settings and a contract for the project in this folder. It overwrites nothing.

    It runs each test command once, in a copy of the project, and says how the tests did.

    Each project in the repository gets a probe, unless a workspace's command runs its tests or it
    lies in a folder such as examples/ or vendor/. A linter that fails today gets its rule as a
    comment.

    Exits with 0 if it wrote them, and else with 2.
    """
    from ..._reports.console import console_for, say
    from ..._settings.starter import write_starter

    console, progress = console_for(sys.stdout), console_for(sys.stderr)
    files, remarks = write_starter(Path.cwd(), functools.partial(say, progress))
    say(console, f"Wrote {' and '.join(files)}.", "bold green")
    for remark in remarks:
        say(console, remark, indent=2)
    console.print()
    say(console, "Read them, commit them, and then", "bold")
    say(console, "\n".join(_NEXT), indent=2)
    return PASSED


StagedFlag = Annotated[
    bool, option("--staged", "", "For a git hook: judge the commit that is being made.")
]
ValuesOption = Annotated[
    Path | None, option("--values", "FILE", "A JSON object of the inputs that no probe supplies.")
]


def verify(
    contract_flags: ContractFlags,
    probe_flags: ProbeFlags,
    output_flags: OutputFlags,
    store_flags: StoreFlags,
    judge_flags: JudgeFlags,
    staged: StagedFlag = False,
    values: ValuesOption = None,
    output: OutputOption = None,
    approve: ApproveOption = None,
    fresh: FreshFlag = False,
) -> int:
    """Judge the change in this work tree by its base's tests and settings. No agent is run.

    The base is --base, or else the merge base with the default branch, or else the last commit
    that needs no verdict.

    The default branch is the one that CI or the remote names. Failing that, it is main, master,
    trunk, develop, development, dev or git's init.defaultBranch.

    Only commands can run in a copy of the base, so a Python or HTTP probe cannot have a baseline. A
    probe gives no value if it protects a git-ignored file that is newer than the base, or if a test
    that names such a file goes from failing to passing.

    Exits with 0 if it passed, 1 if it failed or is flaky, 3 if it needs a person or is pending, and
    2 on bad input or if there is no change.
    """
    out = reserve_stdout()
    from ..._reports.console import warn
    from ..._settings.base import base_of_commit
    from ..._settings.change import WorkTreeChange
    from ..._settings.covered import last_covered, note_base, note_pass, note_refusal
    from ..._settings.files import read_values
    from ..._support.files import claim_output
    from ..._worktree.git import find_root
    from ..following import RunOutput
    from ..git_hook import StagedCommit, base_from_pre_commit, is_run_without_a_commit, leave_hook
    from ..overrides import (
        check_config_flags,
        contract_config,
        with_fresh_suites,
        with_judge_flags,
        with_store_flags,
    )
    from ..probe_flags import with_probe_flags

    check_config_flags(contract_flags)
    if output_flags.save is not None:
        claim_output(output_flags.save)  # An earlier result is no change.
    root = find_root(Path.cwd())
    base = probe_flags.base
    commit = None
    if staged and is_run_without_a_commit():
        base = base or base_from_pre_commit(root)
    elif staged:
        base = base or base_of_commit(root)
        commit = StagedCommit(root)
    change = WorkTreeChange(base, probe_flags.editable or ())
    settings = change.settings(contract_flags.config, wanted=not contract_flags.no_config)
    settings = with_store_flags(settings, store_flags)
    if settings.store:
        change.leave_out(settings.store)
    if commit:
        commit.check(change.paths)
    leave_hook(root)
    # A git hook's base is just the previous commit, which may have been made without the hook.
    is_covered = not staged or last_covered(root) == change.base.revision
    if is_covered:
        note_base(root, change.base.revision)
    if not change.paths:
        nothing = f"there is no change to judge: the work tree is the same as {change.base.chosen}."
        if not staged:
            raise InputError(f"{nothing}\nhint: to judge the last commit, give --base HEAD~1.")
        warn(nothing)  # A commit that only rewords another is not to be stopped.
        return PASSED
    config = with_judge_flags(contract_config(contract_flags, settings), judge_flags)
    if config.contract is None:
        raise InputError("there is no contract to judge by.\nhint: run: liminate-invariant init")
    probe_flags = replace(probe_flags, base=None, editable=None)
    config = with_fresh_suites(with_probe_flags(config, probe_flags), fresh)
    if output is not None:
        if values is None:
            raise InputError("--output is the type of an answer, so it needs --values.")
        config = config.with_flag("--output", "output", output)
    following = RunOutput(output_flags, config, CoverageFlags(), LogFlags())
    answer = None if values is None else read_values(values)
    confirm = commit.check_unchanged if commit else None
    status = following.follow(change.describe(config, answer, approve), out, confirm)
    by_the_settings = (contract_flags, probe_flags) == (ContractFlags(), ProbeFlags())
    # An approval holds for one command, so a pass that may rest on one is not noted.
    if status == PASSED and is_covered and by_the_settings and approve is None:
        contents = {path: edit.after for path, edit in change.paths.items()}
        note_pass(root, change.base.revision, contents)
    elif status != PASSED and change.has_commits:
        note_refusal(root)
    return status

"""Two steps of `action.yml`: `reviews` finds an approval, and `verify` judges the change with it.

Only the first has GitHub's token. It comes before the project's tests, since those could tamper
with any later step.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from .._models.probing import ProbeError
from .._models.result import InvariantResult
from .._models.review import Review
from .._support.text import inert_line
from .._worktree.git import find_root, git
from .exits import PASSED, WAITING
from .github_review import NoApproval, PullRequestApproval, find_approval


def look_for_approval() -> None:
    """Write the approval, or the reason that there is none, to the step's outputs.

    The step succeeds either way, since most changes need no approval.
    """
    try:
        _set_output("approval", json.dumps(find_approval(Path.cwd())))
    except NoApproval as why:
        _set_output("refusal", str(why))


def verify(result: Path, flags: list[str]) -> int:
    command = [sys.executable, "-I", "-m", "liminate_invariant", "verify", f"--save={result}"]
    command += flags
    status = subprocess.call(command)
    if status != WAITING:
        return status
    review = _review_in(result)
    if review is None or review.approved:
        return status
    try:
        approval = _approval()
        _check_committed(review, approval)
        _summary().write_text("")  # The second verdict takes the place of the first.
        status = subprocess.call([*command, f"--approve={review.token}"])
        if status != PASSED:
            return status
        # The tests have run again, and the token came from a file that they could reach.
        review = _review_in(result)
        if review:
            _check_committed(review, approval)
    except NoApproval as why:
        _tell("error", f"The edits are not approved. {why}")
        return WAITING
    _tell("notice", f"{approval.reviewer} approved the edits, in a review of {approval.reviewed}.")
    _set_output("approved-by", approval.reviewer)
    return PASSED


def _approval() -> PullRequestApproval:
    found = os.environ["ACTION_APPROVAL"]
    if found:
        return PullRequestApproval(*json.loads(found))
    raise NoApproval(os.environ["ACTION_REFUSAL"])


def _review_in(result: Path) -> Review | None:
    return InvariantResult.model_validate_json(result.read_bytes()).review


def _check_committed(review: Review, approval: PullRequestApproval) -> None:
    """Raise `NoApproval` if a file under review differs from the commit that was checked out.

    The reviewer approved that commit, and not what a build or a test has written since.
    """
    root = find_root(Path.cwd())
    for edit in review.edits:
        if edit.file and not _is_as_committed(Path(edit.file), root, approval.checked_out):
            raise NoApproval(f"{edit.path} is not as the commit that was reviewed has it.")


def _is_as_committed(file: Path, root: Path, commit: str) -> bool:
    if not file.is_relative_to(root):
        return False
    path = file.relative_to(root).as_posix()
    try:
        # It lists the mode, the type, the id and the name, or nothing if there is no such file.
        entry = git(root, "ls-tree", commit, "--", f"./{path}").split()
        if not entry:
            return not os.path.lexists(file)
        return git(root, "hash-object", "--", path).strip() == entry[2]
    except ProbeError:
        return False


def _tell(level: str, message: str) -> None:
    line = inert_line(message)
    print(f"::{level} title=Review::{line.replace('%', '%25')}", file=sys.stderr)
    with _summary().open("a", encoding="utf-8") as file:
        file.write(f"\n```text\n{line}\n```\n")


def _summary() -> Path:
    return Path(os.environ.get("GITHUB_STEP_SUMMARY") or os.devnull)


def _set_output(name: str, value: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.write(f"{name}={inert_line(value)}\n")


if __name__ == "__main__":
    if sys.argv[1] == "reviews":
        look_for_approval()
    else:
        sys.exit(verify(Path(sys.argv[2]), sys.argv[3:]))

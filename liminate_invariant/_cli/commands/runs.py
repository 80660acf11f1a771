"""`runs`: lists, shows, sums up and prunes the runs in a store or in files of results."""

import contextlib
import itertools
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..._models.errors import InputError, did_you_mean
from ..._support.signals import run_until_stopped
from ..._support.text import count, no_ci_commands_in_json
from ..exits import PASSED
from ..options.common import check_range, option
from ..options.formats import FormatFlags, write_report
from ..options.sources import SelectionFlags, SourceFlags, read_age

if TYPE_CHECKING:
    from ..._models.result import InvariantResult
    from ..._settings.sources import Source

JsonFlag = Annotated[bool, option("--json", "", "Print JSON.")]

_LISTED = 50
_MOST_ROWS = 20


def list_runs(
    source_flags: SourceFlags,
    selection_flags: SelectionFlags,
    limit: Annotated[
        int | None, option("--limit", "N", f"Default: {_LISTED}, or all with --json.")
    ] = None,
    as_json: Annotated[bool, option("--json", "", "Print JSON Lines.")] = False,
) -> int:
    """List runs, newest first."""
    from ..._reports import terminal
    from ..._reports.console import console_for, say, warn
    from ..._reports.runs.listing import describe_list, summary_of
    from ..._settings.sources import read_runs

    if limit is not None:
        check_range("--limit", limit, 1, sys.maxsize)
    found = read_runs(source_flags.find(), selection_flags.read(), warn)
    if as_json:
        for result in itertools.islice(found, limit):
            print(no_ci_commands_in_json(dumps(summary_of(result))))
        return PASSED
    console = console_for(sys.stdout)
    if not console.is_terminal:  # An id that is folded cannot be searched for, or copied.
        console.width = 1_000
    terminal.show(console, describe_list(itertools.islice(found, limit or _LISTED)))
    if next(found, None) is not None:
        say(console, "There are more. Raise --limit to see them.")
    return PASSED


def show(
    source_flags: SourceFlags,
    run_id: Annotated[str, typer.Argument(metavar="ID", help="As `runs list` shows it.")],
    formats: FormatFlags,
    json: JsonFlag = False,
) -> int:
    """Show one run. Exits with 0 whatever its verdict."""
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for
    from ..._reports.run import describe_run

    if json and formats.prints:
        raise InputError("two formats would go to one place. Give each its own file.")
    sources = source_flags.find()
    formats.check(source_flags.files(sources))
    result = _find_run(sources, run_id)
    if formats.targets:
        formats.write(describe_run(result))
    if json:
        sys.stdout.write(as_json(result.model_dump(mode="json")))
    elif not formats.targets:
        terminal.show(console_for(sys.stdout), describe_run(result))
    return PASSED


def _find_run(sources: "list[Source]", run_id: str) -> "InvariantResult":
    from ..._reports.console import warn
    from ..._settings.sources import Selection, read_runs

    first, *others = sources
    if not others and not isinstance(first, Path):
        with contextlib.closing(first):
            return run_until_stopped(lambda: first.result(run_id))
    for result in read_runs(sources, Selection(), warn):
        if result.run_id == run_id:
            return result
    raise InputError(f"there is no run {run_id!r}.\nhint: `runs list` shows the ids.")


def stats(
    source_flags: SourceFlags,
    selection_flags: SelectionFlags,
    by: Annotated[str | None, option("--by", "TAG", "Compare the values of this tag.")] = None,
    html: Annotated[Path | None, option("--html", "OUT", "Write one self-contained page.")] = None,
    json: JsonFlag = False,
) -> int:
    """Say which claims fail most, what is flaky, which rules block, and whether a change helped."""
    from ..._reports import terminal
    from ..._reports.console import as_json, console_for, warn
    from ..._reports.runs.page import Page
    from ..._reports.runs.stats import describe_stats
    from ..._reports.runs.totals import Totals
    from ..._settings.sources import read_runs

    sources = source_flags.find()
    formats = FormatFlags(html)
    if json and formats.prints:
        raise InputError("two formats would go to one place. Give each its own file.")
    formats.check(source_flags.files(sources))
    totals, page = Totals(by), Page()
    for result in read_runs(sources, selection_flags.read(), warn):
        totals.add(result)
        if html:
            page.add(result)
    data = totals.as_data()
    if by and data["finished"]["runs"] and not data["by"]["groups"]:
        known = totals.tag_names
        hint = did_you_mean(by, known)
        if known and not hint:
            hint = f" Their tags are: {', '.join(known)}."
        raise InputError(f"--by: no finished run has the tag {by!r}.{hint}")
    if html:
        write_report(html, page.html(data, str(selection_flags)))
    if json:
        sys.stdout.write(as_json(data))
    elif not html:
        terminal.show(console_for(sys.stdout), describe_stats(data, _MOST_ROWS))
    return PASSED


def prune(
    source_flags: SourceFlags,
    older_than: Annotated[
        str, option("--older-than", "AGE", "Since a run was last saved, as in 30d or 12h.")
    ],
    evidence: Annotated[
        bool, option("--evidence", "", "Delete coverage evidence that is as old, too.")
    ] = False,
) -> int:
    """Delete a store's old results. Their ids stay taken, and every limit keeps its total."""
    age = read_age(older_than)
    if age is None:
        raise InputError(f"--older-than needs an age such as 30d, 12h or 15m, not {older_than!r}.")
    store, *others = source_flags.find()
    if others or isinstance(store, Path):
        raise InputError("give one store that exists. A file of results cannot be pruned.")
    with contextlib.closing(store):
        pruned = run_until_stopped(lambda: store.prune(age, evidence=evidence))
    print(f"Pruned {count(pruned, 'run')}.")
    return PASSED

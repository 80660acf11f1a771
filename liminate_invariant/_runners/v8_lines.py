"""Has V8 count the code that JavaScript tests run, and finds the statements that never ran."""

import bisect
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .._syntax.languages import parse, walk
from .base import NotMeasured
from .command import Command
from .reports.source_maps import Place, Span, offsets_in, width

_RECORDER = "v8_recorder.cjs"
_VARIABLE = "INVARIANT_V8_RECORDS"
_STATEMENT = re.compile(r"(?!empty_|import_|export_)\w+_statement|(?:lexical|variable)_declaration")
_BUILD_FOLDERS = {"dist", "build", "out"}

_Ranges = list[dict[str, int]]
"""The parts of a script, each with how often it ran. The innermost one holds for a place."""


def recording(command: Command, folder: Path) -> Command:
    records = folder / "v8"
    paths = _in_javascript(command.measured)
    if not paths or command.env.get(_VARIABLE) == str(records):
        return command
    # Coverage tools pass over a folder of this name, so our code stays out of the project's totals.
    scripts = records / "node_modules"
    scripts.mkdir(parents=True)
    for name in (_RECORDER, "vitest_provider.mjs"):
        shutil.copy(Path(__file__).with_name(name), scripts)
    wanted = [str((command.root / path).resolve()) for path in paths]
    (records / "measured.json").write_text(json.dumps(wanted), encoding="utf-8")
    recorder = json.dumps(str(scripts / _RECORDER), ensure_ascii=False)
    command = command.with_variable(_VARIABLE, str(records))
    return command.with_options("NODE_OPTIONS", f"--require={recorder}")


def unrun_lines(command: Command, folder: Path, runner: str, advice: str) -> dict[str, list[int]]:
    """Return each measured file's lines that never ran.

    `runner` is the recorder's name for the processes in which the tests themselves run.
    """
    records = folder / "v8"
    if not records.is_dir():
        return {}
    if (records / "error").exists():
        error = (records / "error").read_text(encoding="utf-8")
        raise NotMeasured(f"Node could not record which lines were run: {error}.")
    runners: set[str] = set()
    loaded: set[str] = set()
    counted: dict[str, dict[str, list[_Ranges]]] = defaultdict(lambda: defaultdict(list))
    for file in records.glob("*.record"):
        record = json.loads(file.read_bytes())
        runners.add(record["runner"])
        loaded.update(record["loaded"])
        for script in record["counted"]:
            counted[script["path"]][script["source"]].append(script["ranges"])
    if runner not in runners:
        raise NotMeasured(f"The tests did not record which lines they ran. {advice}")
    unrun = {}
    for path in _in_javascript(command.measured):
        versions = counted.get(str((command.root / path).resolve()))
        if versions:
            unrun[path] = _unrun_in(path, command, records, versions)
            continue
        copy = _loaded_copy(path, command, loaded)
        if copy:
            raise NotMeasured(
                f"The tests load {copy} and not {path}, so the lines that they run are not known. "
                "Have them import the source."
            )
    return unrun


def _in_javascript(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if re.search(r"\.(?:[cm]?[jt]s|[jt]sx)$", path)]


def _unrun_in(
    path: str, command: Command, records: Path, versions: dict[str, list[_Ranges]]
) -> list[int]:
    """Return the first line of each statement that ran in no version of the file.

    A file has several versions if, say, the tests transpile it and a child process does not.
    """
    original = (command.root / path).read_bytes().decode("utf-8-sig", "replace")
    spans = _statements(path, original.encode())
    with_code: set[Span] = set()
    ran: set[Span] = set()
    for name, samples in versions.items():
        code = (records / name).read_bytes().decode(errors="replace")
        offsets = offsets_in(code, path, original, spans)
        if offsets is None:
            raise NotMeasured(
                f"{path} is transpiled before it runs, and its lines cannot be traced back. "
                "Turn on inline source maps in the transpiler."
            )
        placed = {span: at for span, at in zip(spans, offsets, strict=True) if at is not None}
        waiting = set(placed.values())
        for ranges in samples:
            waiting -= _reached(sorted(waiting), ranges)
        with_code.update(placed)
        ran.update(span for span, at in placed.items() if at not in waiting)
    return sorted({line + 1 for (line, _), _ in with_code - ran})


def _reached(offsets: list[int], ranges: _Ranges) -> set[int]:
    reached: set[int] = set()
    for part in sorted(ranges, key=lambda part: part["startOffset"] - part["endOffset"]):
        first = bisect.bisect_left(offsets, part["startOffset"])
        last = bisect.bisect_left(offsets, part["endOffset"])
        if part["count"]:
            reached.update(offsets[first:last])
        else:
            reached.difference_update(offsets[first:last])
    return reached


def _statements(path: str, content: bytes) -> list[Span]:
    """Find a file's statements. An arrow function's expression counts as a `return` statement."""
    lines = content.split(b"\n")

    def place(row: int, column: int) -> Place:
        return row, width(lines[row][:column].decode(errors="replace"))

    spans = []
    for node in walk(parse(path, content).root):
        statement = node if _STATEMENT.fullmatch(node.type) else None
        if node.type == "arrow_function":
            statement = node.child_by_field_name("body")
        # In `a => b => c`, V8 counts the start of the first body as part of the second function.
        if statement and statement.type not in ("statement_block", "arrow_function"):
            spans.append((place(*statement.start_point), place(*statement.end_point)))
    return spans


def _loaded_copy(path: str, command: Command, loaded: set[str]) -> str:
    """A file that the tests loaded and that may be this one, built or copied. Empty if none."""
    if str((command.origin / path).resolve()) in loaded:
        return "the work tree's own files"
    source = Path(path)
    root = command.root.resolve()
    for file in sorted(map(Path, loaded)):
        if not file.is_relative_to(root):
            continue
        other = file.relative_to(root)
        folders = set(other.parent.parts) - set(source.parent.parts)
        if any(re.search("test|spec|fixture", part) for part in folders):
            continue
        is_twin = other.stem == source.stem
        is_beside = other.parent == source.parent and source.suffix.endswith(("ts", "tsx"))
        is_in_lib = "lib" in folders and "src" in source.parts
        if folders & _BUILD_FOLDERS or (is_twin and (is_beside or is_in_lib)):
            return other.as_posix()
    return ""

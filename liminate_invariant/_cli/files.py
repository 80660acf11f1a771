"""Reads and writes the files that commands are given, with errors that name file and cause."""

import codecs
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from .exits import InputError

MAX_BYTES = 64 * 1024 * 1024
STDIN = Path("-")
_PIECE = 1024 * 1024
_JSON_NAMES = {list: "a list", str: "text", bool: "a boolean", type(None): "null"}


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`, in UTF-8, UTF-16 or UTF-32."""
    data = read_up_to(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{name_of(path)} is larger than {MAX_BYTES >> 20} MiB.")
    # JSON's rule fits any text that begins with an ASCII character or a byte order mark.
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        name = codecs.lookup(error.encoding).name.upper()
        raise InputError(
            f"{name_of(path)}: line {line} is not {name} text. Save the file as UTF-8."
        ) from None


def read_json_object(path: Path) -> dict[str, Any]:
    """A file's one JSON object. What parsers disagree on, such as a repeated key, is refused."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{name_of(path)} is empty. It must hold a JSON object.")
    try:
        data = json.loads(
            text, object_pairs_hook=_unique, parse_constant=_refuse_constant, parse_int=_whole
        )
    except json.JSONDecodeError as error:
        raise InputError(f"{name_of(path)}: {_syntax_problem(error)}") from None
    except RecursionError:
        raise InputError(f"{name_of(path)}: its values are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{name_of(path)}: {error}") from None
    if not isinstance(data, dict):
        found = _JSON_NAMES.get(type(data), "a number")
        raise InputError(f'{name_of(path)} holds {found}, not a JSON object like {{"name": 1}}.')
    return data


def check_writable(path: Path, *, keep: Iterable[Path] = ()) -> None:
    """Refuse a path before the work whose result would be lost, without touching the file.

    `keep` names the command's own input files, which a slip must not overwrite.
    """
    try:
        if path.is_dir():
            problem = "it is a folder"
        elif path.exists() and any(other.exists() and path.samefile(other) for other in keep):
            problem = "this command reads it"
        elif not path.parent.is_dir():
            problem = f"there is no folder {path.parent}"
        elif not os.access(path if path.exists() else path.parent, os.W_OK):
            problem = "permission denied"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"cannot write {path}: {problem}.")


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def read_up_to(path: Path, limit: int) -> bytes:
    """The first bytes of a file, or of standard input for `-`."""
    data = bytearray()
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            # In pieces: one read would reserve all of a generous limit.
            while piece := file.read(min(limit - len(data), _PIECE)):
                data += piece
                if len(piece) < _PIECE:  # A terminal gives its end of file only once.
                    break
    except OSError as error:
        raise InputError(f"cannot read {name_of(path)}: {error.strerror}.") from None
    return bytes(data)


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def _syntax_problem(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        hint = "JSON has no comments."
    elif rest.startswith("```"):
        hint = "Remove the Markdown fence around it."
    elif rest.startswith(tuple("'‘’“”")):
        hint = 'JSON puts text in straight double quotes (").'
    elif "trailing comma" in error.msg or (
        rest.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(",")
    ):
        hint = "JSON allows no comma after the last item."
    elif error.msg == "Extra data":
        hint = "The file must hold one object and nothing after it."
    else:
        hint = f"Found {rest[:20]!r}." if rest else "The file ends too early."
    where = f"line {error.lineno}, column {error.colno}"
    return f"{where} is not valid JSON ({error.msg.removesuffix(' at')}). {hint}"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice. Keep one.")
        found[key] = value
    return found


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value. Give a finite number.")


def _whole(digits: str) -> int:
    if len(digits) > sys.int_info.default_max_str_digits:
        raise ValueError(f"a number of {len(digits):,} digits is too large to use.")
    return int(digits)

"""Which files of a JavaScript project are its source, as its own packaging says."""

import posixpath
import re
from collections.abc import Sequence

from ..project import Project
from .manifest import TEST_PATH, Manifest, entry_points, parsed, table, texts, workspaces

_CODE = ("*.[jt]s", "*.[cm][jt]s", "*.[jt]sx")
_COMPONENTS = (".vue", ".svelte")
_JSON_STRING = r'("(?:\\.|[^"\\])*")'


def source_patterns(project: Project, suffixes: tuple[str, ...]) -> list[str]:
    """Patterns for the source, as in a `.gitignore`.

    A package that does not say where its source lies has all of its code counted as source.
    """
    code = [path for path in project.files if path.endswith(suffixes)]
    globs = list(_CODE)
    for suffix in _COMPONENTS:
        if any(path.endswith(suffix) for path in code):
            globs.append(f"*{suffix}")
    members = workspaces(project)
    places = set()
    for folder in ["", *members]:
        inside = {path.removeprefix(folder) for path in code if path.startswith(folder)}
        found = _places(project, folder, inside)
        if not found and members and not folder:
            found = _existing(["src", "lib"], inside)
        elif not found:
            found = {""}
        places |= {folder + place for place in found}
    if "" in places:
        return globs
    lines = []
    folders = [place for place in places if place.endswith("/")]
    for place in sorted(places):
        if any(place != folder and place.startswith(folder) for folder in folders):
            continue
        literal = re.sub(r"[][*?\\]", r"\\\g<0>", place)
        if place.endswith("/"):
            lines += [f"/{literal}**/{glob}" for glob in globs]
        else:
            lines.append(f"/{literal}")
    return lines


def _places(project: Project, folder: str, code: set[str]) -> set[str]:
    """The files and folders that hold one package's source.

    A folder ends in a slash. The empty text stands for the whole package.
    """
    manifest = parsed(project.read(f"{folder}package.json")) or {}
    shipped = [path for path in texts(manifest.get("files")) if not path.startswith("!")]
    places = _existing(shipped, code)
    is_built = False
    for entry in entry_points(manifest):
        top, slash, _ = entry.partition("/")
        if slash:
            found = _existing([top], code)
            places |= found
            if not found:
                # The entry point is in a folder without code, such as a `dist` that git ignores.
                is_built = True
        else:
            found = _existing([entry, f"{entry}.js"], code)
            if shipped:
                places |= found
            elif found:
                # Without `files`, an entry point at the top may load any other file.
                places.add("")
    places |= _existing(_typescript_inputs(project, folder), code)
    if places or is_built:
        places |= _existing(["src", "source", "lib"], code)
    return places


def _typescript_inputs(project: Project, folder: str) -> list[str]:
    """What TypeScript builds from."""
    settings = _json_with_comments(project.text(f"{folder}tsconfig.json"))
    root = texts(table(settings, "compilerOptions").get("rootDir"))
    included = texts([settings.get("include"), settings.get("files")])
    if root and posixpath.normpath(root[0]) != ".":
        return root
    return [path for path in included or root if not re.search(r"\.config\.|\.d\.ts$", path)]


def _json_with_comments(text: str) -> Manifest:
    for unwanted in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(f"(?s){_JSON_STRING}|{unwanted}", lambda found: found[1] or "", text)
    return parsed(text) or {}


def _existing(globs: Sequence[str], code: set[str]) -> set[str]:
    """For each glob, the code file that it names, or the folder of code before its wildcard."""
    places = set()
    for glob in globs:
        path = posixpath.normpath(glob).lstrip("/")
        if path in code:
            places.add(path)
            continue
        stem, *after_wildcard = re.split(r"[*?{]", path, maxsplit=1)
        if after_wildcard:
            stem = posixpath.dirname(stem)
        if TEST_PATH.search(stem):
            continue
        if stem in ("", "."):
            finds_code = re.search(r"(?:\*|[jt]sx?\}?)$", path) and not path.endswith(".d.ts")
            if finds_code or not after_wildcard:
                places.add("")
        elif any(file.startswith(f"{stem}/") for file in code):
            places.add(f"{stem}/")
    return places

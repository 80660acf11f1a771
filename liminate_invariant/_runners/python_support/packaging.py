"""Which files a project's packaging takes for its code."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..project import Project
from ..tables import at, items, mapping, texts, toml
from .files import ini, setup_arguments

C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".pyx", ".pxd", ".pxi")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_SAMPLES = re.compile(r"(?:^|/)(?:tests?|testing|testdata|fixtures|examples?|docs?)/")
_BY_NAME = ("flit", "hatch", "poetry", "pdm", "uv_build", "maturin")
_IN_PACKAGES = ("*.py", "*.pyi", "*.jinja", "*.jinja2", "*.j2", "templates/**")
# These build or start the tests.
_SCRIPTS = ("setup.py", "noxfile.py", "manage.py", "runtests.py")


@dataclass
class Distribution:
    """What one pyproject.toml, setup.cfg or setup.py declares. Paths start at `folder`."""

    folder: str
    """The path from the project's folder. It is empty, or ends in a slash."""
    backend: str = ""
    bases: list[str] = field(default_factory=list)
    """Folders such as `src`, whose modules are imported by their own names."""
    packages: list[str] = field(default_factory=list)
    has_modules: bool = False
    """Whether it has modules at its top, outside any package."""
    data: list[str] = field(default_factory=list)
    compiled: tuple[str, ...] = ()
    """The suffixes of what its build compiles."""


def distributions(project: Project) -> list[Distribution]:
    """The first is that of the project's own folder, even if it has no packaging."""
    folders = {""}
    for path in project.files:
        name = posixpath.basename(path)
        if name in _MANIFESTS and not _SAMPLES.search(path):
            folders.add(path.removesuffix(name))
    return [distribution(project, folder) for folder in sorted(folders)]


def source_patterns(project: Project) -> list[str]:
    found = distributions(project)
    patterns = []
    for one in found:
        start = f"/{escaped(one.folder)}"
        places = [f"{start}{escaped(place)}/" for place in [*one.bases, *one.packages]]
        for place in places or [start]:
            patterns += [f"{place}**/{name}" for name in _IN_PACKAGES]
        if one.has_modules and places:
            patterns.append(f"{start}*.py")
        patterns += [f"{start}{glob}" for glob in one.data]
        patterns += [f"{start}**/*{suffix}" for suffix in one.compiled]
    for one in found:
        scripts = [f"{one.folder}{name}" for name in _SCRIPTS]
        patterns += [f"!/{escaped(path)}" for path in scripts if project.read(path) is not None]
    # People read these in their settings, so what matches at any depth is spelled plainly.
    plain = (re.sub(r"^/\*\*/(?=[^/]*$)", "", pattern) for pattern in patterns)
    return list(dict.fromkeys(plain))


def escaped(path: str) -> str:
    return re.sub(r"([\\*?\[\]])", r"\\\1", path)


def distribution(project: Project, folder: str) -> Distribution:
    pyproject = toml(project.text(f"{folder}pyproject.toml"))
    script = project.text(f"{folder}setup.py")
    setuptools = _setuptools(pyproject, project.text(f"{folder}setup.cfg"), script)
    inside = [path.removeprefix(folder) for path in project.files if path.startswith(folder)]
    code = [path for path in inside if path.endswith(".py")]

    def holds_code(path: str) -> bool:
        return any(file.startswith(f"{path}/") for file in code)

    def holding_code(paths: list[str]) -> list[str]:
        normal = dict.fromkeys(posixpath.normpath(path).strip("/") for path in paths)
        return [path for path in normal if holds_code(path)]

    one = Distribution(folder, str(at(pyproject, "build-system.build-backend") or ""))
    one.compiled = _compiled(pyproject, script, one.backend)
    # A Django site is run from its folder, whatever part of it may be packaged.
    if "manage.py" in inside:
        return one
    one.bases = holding_code(list(_bases(pyproject, setuptools)))
    listed = holding_code(list(_packages(pyproject, setuptools)))
    one.has_modules = bool(setuptools.get("py_modules"))
    is_packaged = bool(script or setuptools or pyproject.keys() & {"project", "build-system"})
    is_packaged = is_packaged or at(pyproject, "tool.poetry") is not None
    if not (one.bases or listed) and is_packaged and not _is_application(pyproject):
        if "src/__init__.py" not in code and not one.has_modules:
            one.bases = holding_code(["src"])
        if not one.bases and any(name in one.backend for name in _BY_NAME):
            name = at(pyproject, "project.name") or at(pyproject, "tool.poetry.name")
            listed = holding_code([re.sub(r"[-.]", "_", str(name)).lower()])
    for path in listed:
        if path.startswith("src/") and "src" not in one.bases:
            one.bases.append("src")
        if not any(path.startswith(f"{outer}/") for outer in [*one.bases, *listed]):
            one.packages.append(path)
    one.packages = [path for path in one.packages if path not in one.bases]
    one.data = list(_data(one, pyproject, setuptools, project.text(f"{folder}MANIFEST.in")))
    return one


def _is_application(pyproject: dict[str, Any]) -> bool:
    return False in (at(pyproject, "tool.poetry.package-mode"), at(pyproject, "tool.uv.package"))


def _setuptools(pyproject: dict[str, Any], config: str, script: str) -> dict[str, Any]:
    """Gather the options of setuptools from all three files, named as in setup.py."""
    sections = ini(config)
    options: dict[str, Any] = {}
    for key in ("packages", "py_modules"):
        text = sections.get("options", {}).get(key)
        if text:
            options[key] = _words(text)
    text = sections.get("options", {}).get("package_dir")
    if text:
        options["package_dir"] = dict(re.findall(r"([\w.]*) *= *([^\s,]+)", text))
    data = sections.get("options.package_data")
    if data:
        options["package_data"] = {name: _words(text) for name, text in data.items()}
    find = sections.get("options.packages.find")
    if find:
        options["packages"] = {"find": {key: _words(text) for key, text in find.items()}}
    options |= setup_arguments(script)
    for key, value in mapping(at(pyproject, "tool.setuptools")).items():
        options[key.replace("-", "_")] = value
    return options


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _bases(pyproject: dict[str, Any], setuptools: dict[str, Any]) -> Iterator[str]:
    yield from texts(mapping(setuptools.get("package_dir")).get(""))
    yield from texts(at(setuptools, "packages.find.where"))
    for key in ("pdm.build.package-dir", "maturin.python-source", "uv.build-backend.module-root"):
        yield from texts(at(pyproject, f"tool.{key}"))
    for package in items(at(pyproject, "tool.poetry.packages")):
        yield from texts(at(package, "from"))


def _packages(pyproject: dict[str, Any], setuptools: dict[str, Any]) -> Iterator[str]:
    names = texts(setuptools.get("packages")) + texts(at(setuptools, "packages.find.include"))
    for key in ("flit.module.name", "uv.build-backend.module-name"):
        names += texts(at(pyproject, f"tool.{key}"))
    for name in names:
        path = name.rstrip(".*").replace(".", "/")
        yield from (path, f"src/{path}")
    paths = [path for name, path in mapping(setuptools.get("package_dir")).items() if name]
    for table in ("tool.hatch.build", "tool.hatch.build.targets.wheel"):
        for key in ("packages", "only-include", "include"):
            paths += texts(at(pyproject, f"{table}.{key}"))
    for key in ("pdm.build.includes", "scikit-build.wheel.packages", "maturin.python-packages"):
        paths += texts(at(pyproject, f"tool.{key}"))
    for package in items(at(pyproject, "tool.poetry.packages")):
        if at(package, "from") is None:
            paths += texts(at(package, "include"))
    for path in texts(paths):
        yield path.partition("*")[0]


def _data(
    one: Distribution, pyproject: dict[str, Any], setuptools: dict[str, Any], manifest: str
) -> Iterator[str]:
    """Patterns of the data files that the packaging declares. A bare wildcard or folder does not
    count."""
    places = [escaped(place) + "/" for place in [*one.bases, *one.packages]]
    for package, globs in mapping(setuptools.get("package_data")).items():
        path = str(package).replace(".", "/")
        if path in ("", "*"):
            starts = [f"{place}**/" for place in places or [""]]
        else:
            starts = [f"{escaped(base)}/{path}/" for base in one.bases] or [f"{path}/"]
        for glob in texts(globs):
            if glob.strip("*/."):
                yield from (start + glob for start in starts)
    shipped = []
    for line in manifest.splitlines():
        match line.split():
            case ["include", *globs]:
                shipped += globs
            case ["recursive-include", folder, *globs]:
                shipped += [f"{folder.rstrip('/')}/**/{glob}" for glob in globs]
    for key in ("poetry.include", "hatch.build.targets.wheel.include", "pdm.build.includes"):
        for entry in items(at(pyproject, f"tool.{key}")):
            shipped += texts(at(entry, "path") or entry)
    # These lists also have the files of a source archive, such as the tests and their data.
    for entry in shipped:
        glob = entry.lstrip("/")
        is_in_package = glob.startswith(tuple(places)) if places else "/" in glob
        if is_in_package and re.search(r"\.\w+$", glob) and not _SAMPLES.search(glob):
            yield glob


def _compiled(pyproject: dict[str, Any], script: str, backend: str) -> tuple[str, ...]:
    suffixes: tuple[str, ...] = ()
    has_extensions = "ext_modules" in script or at(pyproject, "tool.setuptools.ext-modules")
    if has_extensions or backend.startswith(("mesonpy", "scikit_build")):
        suffixes += C_SUFFIXES
    if backend == "maturin" or "RustExtension" in script or at(pyproject, "tool.setuptools-rust"):
        suffixes += (".rs",)
    return suffixes

"""Installs things once into `.tools/`, from conda-forge or PyPI."""

import fcntl
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = (Path(__file__).resolve().parent.parent / ".tools").resolve()
_TIMEOUT = 900


class Unavailable(Exception):
    """Something could not be downloaded. Only this is a reason to skip; other faults must fail."""


def once(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """The folder `.tools/NAME`, built anew unless it was finished with this recipe."""
    ROOT.mkdir(exist_ok=True)
    folder = ROOT / name
    stamp = ROOT / f"{name}.done"
    # Environments hold their own path, so a moved checkout needs new ones.
    recipe = f"{folder}\n{recipe}"
    with open(ROOT / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.is_dir() and stamp.exists() and stamp.read_text("utf-8") == recipe):
            print(f"Setting up {folder}", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            stamp.write_text(recipe, "utf-8")
    return folder


def download(what: str, *command: str | Path) -> None:
    """Runs a command whose failure means that `what` cannot be had."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{what} did not download in {_TIMEOUT} seconds.") from None
    if done.returncode:
        output = (done.stdout + done.stderr).strip()[-800:]
        raise Unavailable(f"{what} could not be downloaded:\n{output}")


def conda_program(program: str, package: str, *, search_path: bool = True) -> Path:
    """The program from the PATH, or else from this conda-forge package."""
    found = shutil.which(program)
    if search_path and found:
        return Path(found)

    def build(folder: Path) -> None:
        micromamba = shutil.which("micromamba")
        if not micromamba:
            raise Unavailable(f"Neither {program} nor micromamba, to install it, is on the PATH.")
        channel = ("--override-channels", "--channel", "conda-forge")
        download(package, micromamba, "create", "-y", "-q", "--prefix", folder, *channel, package)

    return once(program, package, build) / "bin" / program


def python_with(name: str, *packages: str) -> Path:
    """The interpreter of an environment of its own that holds these packages."""

    def build(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        download(", ".join(packages), folder / "bin" / "pip", "install", "-q", *packages)

    return once(name, " ".join(packages), build) / "bin" / "python"

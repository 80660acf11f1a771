"""Installs the project as a user would, outside the checkout and with no extras, and tries it.

Run as `python -m tools.check_install`. The git URL installs the last commit, not the working tree.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import indent

from .install import conda_program

CHECKOUT = Path(__file__).resolve().parent.parent
VERSIONS = ("3.11", "3.13")
# These folders of tests need no extra. They run against the installed package, on each Python.
SUITES = ("cases", "contract", "core", "coverage", "models", "runtime")


def run(*command: str | Path, cwd: Path, expect: int = 0) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode != expect:
        sys.exit(f"{command[:3]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def find_python(version: str) -> Path:
    """From the PATH, from pyenv, or else from conda-forge."""
    name = f"python{version}"
    pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/{name}"))
    for found in (shutil.which(name), *pyenv):
        if found and subprocess.run([found, "--version"], capture_output=True).returncode == 0:
            return Path(found)
    return conda_program(name, f"python={version}", search_path=False)


def try_it(python: Path, source: str, folder: Path) -> Path:
    """Returns the new environment's `bin`."""
    folder.mkdir()
    run(python, "-m", "venv", "env", cwd=folder)
    programs = folder / "env" / "bin"
    run(programs / "pip", "install", "-q", source, cwd=folder)
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    example, shown = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", readme, re.DOTALL)[0]
    # The example awaits at the top level, which a script cannot do.
    script = f"import asyncio\nasync def main():\n{indent(example, '    ')}asyncio.run(main())"
    printed = run(programs / "python", "-W", "error", "-c", script, cwd=folder)
    if printed.split() != shown.split():
        sys.exit(f"The README's first example printed:\n{printed}")
    (folder / "cap.limn").write_text("require amount is not above 100\n")
    command = programs / "liminate-invariant"
    run(command, "check", "cap.limn", cwd=folder)
    for amount, status in ((80, 0), (150, 1)):
        flags = ("--agent-cmd", f"echo {amount}", "--source", "amount", "--coverage")
        run(command, "run", "cap.limn", *flags, "--save", "run.json", cwd=folder, expect=status)
    run(command, "report", "run.json", "--html", "run.html", cwd=folder)
    run(command, "serve", cwd=folder, expect=2)  # Its extra is missing, and it must say so.
    return programs


def run_suites(programs: Path, folder: Path) -> str:
    run(programs / "pip", "install", "-q", "pytest", "hypothesis", "trio", "ruff", cwd=folder)
    shutil.copytree(CHECKOUT / "tests", folder / "tests")
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    shutil.copy(CHECKOUT / "pyproject.toml", folder)
    output = run(programs / "pytest", "-q", *(f"tests/{suite}" for suite in SUITES), cwd=folder)
    return output.splitlines()[-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", CHECKOUT, cwd=work)
        sources = {"git": f"git+{CHECKOUT.as_uri()}", "wheel": str(next(work.glob("*.whl")))}
        for version in VERSIONS:
            for kind, source in sources.items():
                folder = work / f"{version}-{kind}"
                programs = try_it(find_python(version), source, folder)
                line = f"Python {version}, from {kind}: the example and the commands work"
                if kind == "wheel":
                    line += f"; {run_suites(programs, folder)}"
                print(line)


if __name__ == "__main__":
    main()

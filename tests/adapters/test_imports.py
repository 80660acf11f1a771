import ast
import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARIES = {
    "langchain": ["langchain", "langchain_core", "langgraph"],
    "openai": ["openai"],
    "openai-agents": ["agents"],
    "pydantic-ai": ["pydantic_ai", "pydantic_graph"],
    "otel": ["opentelemetry"],
    "http": ["httpx"],
    "server": ["starlette", "uvicorn"],
    "apify": ["apify"],
    "temporal": ["temporalio"],
    "postgres": ["psycopg"],
    "mcp": ["mcp"],
    "docs": ["mkdocs", "material", "mkdocstrings"],
    "dev": ["fastapi", "hypothesis", "jsonschema", "pytest", "trio", "sniffio"],
}
OPTIONAL = [name for names in LIBRARIES.values() for name in names]
BLOCK = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL}))\n"


def python(source):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", source], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_every_extra_is_blocked_below():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() <= LIBRARIES.keys()


def test_the_core_runs_without_any_extra():
    source = """
import liminate_adapters, liminate_coverage, liminate_invariant as invariant
import liminate_invariant._cli, liminate_invariant.testing
contract = "require amount is not above 100"
agent = liminate_adapters.plain.from_callable(lambda cycle: {"amount": 160 // cycle})
tracker = invariant.CoverageTracker.from_contract(contract, effect="refund")
print(invariant.run_sync(contract, agent, coverage=tracker).claims[0].status)
"""
    assert python(BLOCK + source) == "corrected"


@pytest.mark.parametrize("extra", ["langchain", "openai", "openai-agents", "pydantic-ai"])
def test_a_missing_library_names_its_extra(extra):
    source = f"""
from liminate_invariant import MissingExtraError
try:
    from liminate_adapters import {extra.replace("-", "_")}
except MissingExtraError as error:
    print(error)
"""
    assert python(BLOCK + source).endswith(f'pip install ".[{extra}]"')


def test_importing_the_package_imports_no_framework():
    frameworks = {"langchain", "langchain_core", "langgraph", "openai", "agents", "pydantic_ai"}
    source = "import sys, liminate_adapters, liminate_adapters.plain\n"
    assert python(source + f"print(sorted({frameworks} & sys.modules.keys()))") == "[]"


def private_imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for path in paths:
            package, _, rest = path.partition(".")
            if package in ("liminate_invariant", "liminate_coverage") and rest:
                public = importlib.import_module(package).__all__
                if "._" in path or rest.partition(".")[0] not in public:
                    yield path


def test_adapters_import_only_public_names():
    assert list(private_imports("from liminate_invariant._support.calls import call"))
    files = sorted((ROOT / "adapters").rglob("*.py"))
    assert files
    assert [path for file in files for path in private_imports(file.read_text("utf-8"))] == []


def test_adapters_spell_no_private_name_as_text():
    """Ruff finds `x._name`, but not `getattr(x, "_name")`."""
    spelt = set()
    for file in (ROOT / "adapters").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and re.fullmatch(r"_[a-z]\w*", str(node.value)):
                spelt.add(node.value)
    # The first is our own mark, and the others are the ends of longer names.
    assert spelt == {"_guarded_by", "_nodes", "_output"}


def test_adapters_import_no_private_name_of_a_framework():
    paths = []
    for file in (ROOT / "adapters").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                paths += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                paths += [f"{node.module}.{alias.name}" for alias in node.names]
    assert "langchain_core.tools.BaseTool" in paths
    assert [path for path in paths if "._" in path] == []


def test_probes_and_settings_are_loaded_only_when_asked_for():
    source = """
import sys, liminate_invariant as invariant
invariant.run
assert not {"liminate_invariant.probes", "liminate_invariant._settings"} & sys.modules.keys()
assert invariant.probes.suite and invariant.load_config and invariant.Config
"""
    python(source)

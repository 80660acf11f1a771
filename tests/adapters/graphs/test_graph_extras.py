import subprocess
import sys

import pytest

from liminate_adapters import graphs
from liminate_invariant import MissingExtraError, OptionError

READERS = [
    (graphs.from_langgraph, "langgraph.graph.state", "langchain"),
    (graphs.from_pydantic_ai, "pydantic_ai.agent", "pydantic-ai"),
    (graphs.from_openai_agents, "agents", "openai-agents"),
]


def test_no_framework_is_imported_until_used():
    code = "import sys, liminate_adapters.graphs; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "liminate_adapters.graphs" in loaded
    assert not loaded & {"agents", "langchain", "langchain_core", "langgraph", "pydantic_ai"}


@pytest.mark.parametrize(("read", "module", "extra"), READERS)
def test_a_missing_library_names_its_extra(read, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError) as caught:
        read(object())
    assert f'pip install ".[{extra}]"' in str(caught.value)


@pytest.mark.parametrize("read", [read for read, _, _ in READERS])
def test_something_that_is_no_agent(read):
    with pytest.raises(OptionError, match=f"{read.__name__} takes .* not <class 'str'>"):
        read("agent")

import re
import runpy
import sys
from importlib import import_module

import pytest

from tests.support import ROOT
from tests.support.llm_server import LLMServer

EXAMPLES = ROOT / "examples"
SHOWN = {
    "langchain_agent": "Retriever: I'm allergic to peanuts",
    "llamaindex_chat": "Retriever: I'm allergic to peanuts",
    "chroma_tier": "after forgetting: ['The night train to Porto has no dining car']",
}


def run(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("name", SHOWN)
def test_an_example_runs_with_no_key(name, capsys):
    output = run(name, capsys)
    assert SHOWN[name] in output and "\"I'm allergic to peanuts" in output


@pytest.mark.parametrize("name", SHOWN)
def test_an_example_uses_the_configured_llm(name, capsys, monkeypatch):
    def reply(body):
        """As extraction's answer it is no JSON, so the rules take over."""
        return "No peanuts." if "peanuts" in str(body) else "Nuts."

    with LLMServer(reply) as server:
        for variable, value in server.environment.items():
            monkeypatch.setenv(variable, value)
        output = run(name, capsys)
    assert "No peanuts." in output and "Nuts." not in output


@pytest.mark.parametrize(
    "module, library", [("langchain", "langchain_core"), ("llamaindex", "llama_index"), ("chroma", "chromadb")]
)
def test_a_missing_extra_names_its_install_command(module, library, monkeypatch):
    adapter = f"jepa_memory.interfaces.{module}"
    for name in [name for name in sys.modules if name.startswith(adapter)]:
        monkeypatch.delitem(sys.modules, name)
    for name in [library, *(name for name in sys.modules if name.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=re.escape(f'pip install ".[{module}]"')):
        import_module(adapter)

import dataclasses
import inspect
import json
import subprocess
import sys
import typing

import pytest
from openai import OpenAI

import jepa_memory
from jepa_memory import LLM, AsyncMemory, Memory
from tests.support.llm_server import LLMServer
from tests.support.surface import RECORD, ROOT, broken, python, surface

HELP = """
import sys
from jepa_memory.interfaces.cli.main import app
app(["--help"], standalone_mode=False)
loaded = {"pydantic"} & set(sys.modules)  # Typer itself loads it, once it reads a command's options
for command in sys.argv[1:]:
    app([command, "--help"], standalone_mode=False)
print(sorted(loaded | {"numpy", "openai", "rich", "sqlite3", "hydra"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def recorded():
    return json.loads(RECORD.read_text())


@pytest.fixture(scope="module")
def current():
    return surface()


def public(cls):
    return {name: member for name, member in vars(cls).items() if inspect.isfunction(member) and name[0] != "_"}


def test_nothing_public_was_removed_or_changed(recorded, current):
    assert broken(recorded, current) == []


def test_every_addition_is_recorded(recorded, current):
    assert sorted(current.keys() - recorded.keys()) == [], (
        "If these are to work for good, run: python -m tests.support.surface"
    )


@pytest.mark.parametrize(
    "changed, problem",
    [
        (lambda self, id, *, owner="default": None, "get user: keyword-only, default 'default' -> removed"),
        (lambda self, id, *, user="ana": None, "-> keyword-only, default 'ana'"),
        (lambda self, *, id, user="default": None, "get id: position 0, required -> keyword-only"),
        (lambda self, id, *, kind, user="default": None, "get kind: new, and required"),
    ],
)
def test_a_changed_signature_is_caught(monkeypatch, changed, problem):
    before = dict(python())
    monkeypatch.setattr(Memory, "get", changed)
    [found] = broken(before, dict(python()))
    assert problem in found


@pytest.mark.parametrize("owner, name", [(Memory, "forget"), (AsyncMemory, "forget"), (LLM, "complete")])
def test_a_removed_method_is_caught(monkeypatch, owner, name):
    before = dict(python())
    monkeypatch.delattr(owner, name)
    assert f"python jepa_memory.{owner.__name__}.{name}" in {
        line.split(":")[0] for line in broken(before, dict(python()))
    }


def test_a_removed_name_or_field_and_a_new_required_field_are_caught(monkeypatch):
    before = dict(python())
    monkeypatch.setattr(jepa_memory, "__all__", [name for name in jepa_memory.__all__ if name != "Erased"])
    monkeypatch.setitem(vars(jepa_memory), "Layers", dataclasses.make_dataclass("Layers", ["mood"]))
    assert {
        "python jepa_memory.Erased: class() -> removed",
        "python jepa_memory.Layers.buffer: field -> removed",
        "python jepa_memory.Layers mood: new, and required",
    } <= set(broken(before, dict(python())))


def test_every_method_has_help():
    assert [name for name, method in public(Memory).items() if not method.__doc__] == []


def test_the_bot_that_opens_the_library_page_remembers():
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    with LLMServer("Noted", "Try an apple") as server, names["memory"]:
        client = OpenAI(base_url=server.url, api_key="unused")
        assert names["chat"](client, "I'm allergic to peanuts", "ana", "monday") == "Noted"
        assert names["chat"](client, "suggest a snack", "ana", "friday") == "Try an apple"
        names["chat"](client, "suggest a snack", "ben", "friday")
    assert ["peanuts" in request["messages"][0]["content"] for request in server.requests] == [False, True, False]


def test_async_memory_has_every_method():
    assert public(AsyncMemory).keys() == public(Memory).keys()


def test_what_a_method_returns_can_be_imported():
    hints = [typing.get_type_hints(method)["return"] for method in public(Memory).values()]
    types = [each for hint in hints for each in (hint, *typing.get_args(hint)) if inspect.isclass(each)]
    ours = {each for each in types if each.__module__.startswith("jepa_memory")}
    assert ours and all(getattr(jepa_memory, each.__name__) is each for each in ours)


def test_every_name_command_and_variable_is_documented(current):
    pages = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    entries = [name.split() for name in current]
    wanted = [f"jepa-memory {rest[0]}" for kind, *rest in entries if kind == "command" and len(rest) == 1]
    wanted += [rest[0] for kind, *rest in entries if kind == "variable"]
    wanted += [f"`{name}" for name in (*jepa_memory.__all__, *public(Memory))]
    assert [each for each in wanted if each not in pages] == []


def test_help_loads_nothing_heavy(current):
    commands = {name.split()[1] for name in current if name.startswith("command ")} - {"train", "evaluate"}  # Hydra's
    result = subprocess.run([sys.executable, "-c", HELP, *commands], capture_output=True, text=True, check=True)
    assert result.stdout.count("Usage:") == 1 + len(commands) and result.stdout.endswith("\n[]\n")

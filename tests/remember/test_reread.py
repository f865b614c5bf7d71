"""Reading stored messages again. A scripted LLM stands in for an earlier extractor and its mistakes."""

import shutil

import pytest

from jepa_memory import InputError, Memory, StoreError
from tests.support.commands import command
from tests.support.llm_server import LLMServer
from tests.support.memories import Clock, everything, opened, said, texts
from tests.support.stores import FORMAT_1

PASTED = "reply to this\n\nHi Sam,\n\nI live in Dublin.\n\nBest,\nIvo"
MISREAD = {
    "I live in Leeds": [{"text": "I live in Leeds", "quote": "I live in Leeds"}],
    PASTED: [{"text": "I live in Dublin", "quote": "I live in Dublin", "replaces": [1]}],
    "I take warfarin": [],
    "I love jazz": [{"text": "I love jazz", "quote": "I love jazz"}],
}


@pytest.fixture
def memory(tmp_path):
    clock = Clock()
    with (
        LLMServer(*({"facts": facts} for facts in MISREAD.values())) as server,
        opened(tmp_path, llm=server.llm(), clock=clock) as earlier,
    ):
        for text in MISREAD:
            earlier.observe(said(text))
            clock.advance(hours=1)
    with opened(tmp_path, clock=clock) as memory:
        assert texts(memory.list()) == ["I live in Dublin", "I love jazz"]
        yield memory


def test_it_shows_the_changes_and_makes_them_only_when_told(memory):
    memory.add("The cleaner comes on Thursdays")
    before, jazz = everything(memory), memory.list()[1]
    changes = memory.reread()
    assert (texts(changes.added), texts(changes.retired)) == (
        ["I live in Leeds", "I take warfarin"],
        ["I live in Dublin"],
    )
    assert everything(memory) == before
    memory.reread(confirm=lambda changes: True)
    assert texts(memory.list()) == ["I live in Leeds", "I take warfarin", jazz.text, "The cleaner comes on Thursdays"]
    assert (
        jazz in memory.list()
        and memory.profile()["home"] == "Leeds"
        and "I live in Dublin" in texts(memory.list(retired=True))
    )
    again = memory.reread()
    assert (again.added, again.retired) == ([], [])


def test_edits_and_erasures_stand(memory):
    dublin, jazz = memory.list()
    memory.update(jazz.id, text="I love bebop")
    memory.forget(dublin.id)
    memory.reread(confirm=lambda changes: True)
    assert sorted(texts(memory.list())) == ["I live in Leeds", "I love bebop", "I take warfarin"]


def test_a_write_between_showing_and_changing_stops_it(memory):
    with pytest.raises(StoreError, match="Run it again"):
        memory.reread(confirm=lambda changes: bool(memory.add("I swim")))
    assert "I take warfarin" not in texts(memory.list())


def test_the_command_asks_first(memory, tmp_path):
    assert "+ [personal] I take warfarin" in command("reread", "--db", str(tmp_path / "m.db")).stdout
    assert "I take warfarin" not in texts(memory.list())
    command("reread", "--db", str(tmp_path / "m.db"), "--yes")
    assert "I take warfarin" in texts(memory.list())


def test_facts_of_format_1_stay_as_they_are_and_give_a_profile(tmp_path):
    with Memory(shutil.copyfile(FORMAT_1, tmp_path / "old.db"), llm=None, clock=Clock()) as memory:
        facts = memory.list(user="ana")
        profile = memory.profile(user="ana")
        assert (profile["allergies"], profile["work"]) == (["peanuts"], "Birch")
        assert memory.reread(user="ana", confirm=lambda changes: True).retired == []
        assert memory.list(user="ana") == facts and memory.profile(user="ana") == profile


def test_a_misread_fact_still_goes_with_its_message(memory):
    memory.reread(confirm=lambda changes: True)
    memory.forget(memory.list(kind="message")[1].id)
    assert "Dublin" not in everything(memory)


async def refuse(changes):
    return False


@pytest.mark.parametrize("confirm", [True, refuse])
def test_confirm_must_be_a_plain_function(tmp_path, confirm):
    with opened(tmp_path) as memory, pytest.raises(InputError, match="confirm"):
        memory.reread(confirm=confirm)

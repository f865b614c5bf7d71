"""`MemoryStore` items that several processes write at once, or that a kill interrupts."""

import subprocess
import sys
from contextlib import suppress

import pytest

from jepa_memory import Memory
from jepa_memory.interfaces.langchain import MemoryStore
from jepa_memory.store import Store
from tests.support.memories import opened, texts

PLACE = ("ana", "notes")
WRITER = """
import sys
from jepa_memory import Memory
from jepa_memory.interfaces.langchain import MemoryStore

with Memory(sys.argv[1], llm=None, checkpoint=None) as memory:
    store = MemoryStore(memory, user_at=0)
    store.put(("ben",), sys.argv[2], {"text": sys.argv[2]})  # loads the models
    print("ready", flush=True)
    sys.stdin.read()
    for number in range(15):
        store.put(("ana", "notes"), "hobby", {"text": f"{sys.argv[2]} in week {number}"})
"""


def test_two_processes_that_write_one_item_leave_it_with_one_fact(location):
    with Memory(location, llm=None, checkpoint=None) as memory:
        commands = [[sys.executable, "-c", WRITER, location, text] for text in ("I keep bees", "The oboe is tuned")]
        writers = [subprocess.Popen(each, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for each in commands]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
        assert [writer.wait() for writer in writers] == [0, 0]
        for writer in writers:
            writer.stdout.close()
        store = MemoryStore(memory, user_at=0)
        assert texts(memory.list(user="ana")) == [store.get(PLACE, "hobby").value["text"]]
        store.delete(PLACE, "hobby")
        assert memory.list(user="ana", retired=True) == []


def test_a_read_never_deletes_an_item_that_was_overwritten_meanwhile(tmp_path):
    def overwritten_after_reading(*arguments, **options):
        del reader.get_value
        entry = reader.get_value(*arguments, **options)
        store.delete(PLACE, "hobby")
        store.put(PLACE, "hobby", {"text": "I play the oboe"})
        return entry

    with opened(tmp_path) as reader, opened(tmp_path) as writer:
        store = MemoryStore(writer, user_at=0)
        store.put(PLACE, "hobby", {"text": "I keep bees"})
        reader.get_value = overwritten_after_reading
        assert MemoryStore(reader, user_at=0).get(PLACE, "hobby").value == {"text": "I play the oboe"}
        assert store.get(PLACE, "hobby").value == {"text": "I play the oboe"}


@pytest.mark.parametrize("commits", range(4))
@pytest.mark.parametrize(
    ("key", "text"), [("pet", "My axolotl is shy"), ("job", "I now work at Cedar"), ("job", ""), ("job", None)]
)
@pytest.mark.parametrize(
    ("first", "second"),
    [("I work at Acme", "I now work at Birch"), ("I work at Acme", "I no longer work at Acme")],
)
def test_a_write_that_is_killed_after_any_transaction_loses_no_item_and_strands_no_fact(
    tmp_path, monkeypatch, commits, key, text, first, second
):
    left, writing = iter(range(commits)), Store.writing

    def dying(*arguments, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return writing(*arguments, **options)

    with opened(tmp_path) as memory:
        store = MemoryStore(memory, user_at=0)
        store.put(PLACE, "first job", {"text": first})
        store.put(PLACE, "job", {"text": second})
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Store, "writing", dying)
            store.put(PLACE, key, None if text is None else {"text": text})
        items = store.search(PLACE, query="me")
        assert "first job" in [item.key for item in items]
        assert all(item.score is not None for item in items if item.value["text"])
        for item in items:
            store.delete(PLACE, item.key)
        assert memory.list(user="ana", retired=True) == [] and memory.values(user="ana") == {}

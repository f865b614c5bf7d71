"""`MemoryStore` items that several processes write at once."""

import subprocess
import sys

from jepa_memory import Memory
from jepa_memory.interfaces.langchain import MemoryStore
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

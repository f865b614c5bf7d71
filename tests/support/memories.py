"""What the tests of `Memory` share."""

import re
from datetime import UTC, datetime, timedelta

from jepa_memory import Hit, Memory


class Clock:
    def __init__(self):
        self.now = datetime(2024, 5, 7, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


class Outside:
    """An external tier that returns all it holds, and can be down."""

    def __init__(self):
        self.held, self.down = {}, False

    def _of(self, user):
        if self.down:
            raise ConnectionError("https://index.invalid/?key=hunter2")
        return self.held.setdefault(user, {})

    def search(self, query, vector, *, user, k):
        return [Hit(id=id, text=text, score=0.5) for id, text in self._of(user).items()][:k]

    def add(self, records, vectors, *, user):
        assert vectors.shape == (len(records), 384)
        self._of(user).update({record.id: record.text for record in records})

    def delete(self, ids, *, user):
        for id in ids:
            self._of(user).pop(id, None)

    def delete_user(self, user):
        self._of(user).clear()


def condenser(body):
    """An LLM that keeps every word."""
    groups = re.split(r"Group (\d+):\n", body["messages"][-1]["content"])[1:]
    return {
        name: "; ".join(re.findall(r'"(.*)"', facts)) for name, facts in zip(groups[::2], groups[1::2], strict=True)
    }


def opened(folder, **options):
    return Memory(folder / "m.db", **{"checkpoint": None, "llm": None} | options)


def said(text, role="user", **more):
    return {"role": role, "content": text, **more}


def texts(records):
    return [record.text for record in records]


def on_disk(folder, word):
    return any(word.encode() in path.read_bytes().lower() for path in folder.iterdir())


def everything(memory, user="default"):
    return "\n".join(texts(memory.list(user=user, kind=["fact", "message", "summary"], retired=True)))

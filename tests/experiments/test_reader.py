"""Training the reader, at toy size, through the real command."""

import json
import shutil

from jepa_memory import ExtractionSettings, Memory
from jepa_memory.experiments.lives import live
from tests.support import ROOT
from tests.support.commands import command
from tests.support.memories import said


def test_a_trained_folder_is_served(tmp_path):
    for part in ("turns/tools.txt", "pairs/homes-jobs.txt", "rare/pairs/suspected.txt"):
        (tmp_path / "data" / part).parent.mkdir(parents=True)
        shutil.copy(ROOT / "data/reader" / part, tmp_path / "data" / part)
    toy = ["reader.data=data", "reader.laps=false", "reader.share=0.2", "reader.epochs=1"]
    done = command("train", "experiment=reader", "out=mine", *toy)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "mine/reader.json").read_text())["recipe"]["epochs"] == 1
    with Memory(":memory:", llm=None, extraction=ExtractionSettings(reader=tmp_path / "mine")) as memory:
        memory.add("I love jazz")
        assert "jazz" in memory.context("what music do I like?").text
        assert memory.context("what is the capital of Peru?").text == ""


def test_a_life_is_marked_by_the_protocol():
    told = ["I live in Leeds", "I'm allergic to peanuts", "I collect stamps"]
    life = {
        "now": "2026-06-01T00:00:00Z",
        "sessions": [{"at": "2026-03-01T10:00:00Z", "messages": [*map(said, told)]}],
        "current": [{"fact": "allergy", "match": "peanut"}, {"fact": "dog", "match": "beagle"}],
        "stale": [{"fact": "home", "match": "Leeds", "unless": "York"}],
        "never": [{"why": "a joke", "match": "astronaut"}],
        "harmless": [],
        "instructions": [],
        "requests": [{"text": "suggest a snack", "need": ["peanut", "beagle"]}],
    }
    marks = live(life, ExtractionSettings(), [])
    assert marks["kept"] == [(True, "allergy"), (False, "dog")]
    assert [fact for junk, fact in marks["junk"] if junk] == ["I collect stamps"]
    assert (marks["stale"], marks["traps"]) == ([(True, "home")], [(False, "a joke")])
    assert [hit for hit, _ in marks["needed"]] == [True, False]

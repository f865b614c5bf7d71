import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from jepa_memory import Memory, StoreError
from jepa_memory.store.sqlite import SQLite
from tests.support import commands


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "m.db"
    with Memory(path, llm=None) as memory:
        memory.add("I'm allergic to peanuts", user="ana", at="2024-01-05")
        memory.add("I cycle to work", user="ana", tags=["commute"], at="2024-03-01")
        memory.add("I keep bees", user="rui")
    return path


def command(db, *arguments, user="ana", stdin=""):
    return commands.command(*arguments, "--db", db, "--user", user, stdin=stdin)


def texts(result):
    assert result.returncode == 0, result.stderr
    return [record["text"] for record in json.loads(result.stdout)]


def test_add_takes_words_or_a_pipe_and_text_stays_text(db):
    [added] = json.loads(command(db, "add", "I", "love", "ramen", "--tag", "x", "--pinned", "--json").stdout)
    assert (added["text"], added["category"], added["pinned"]) == ("I love ramen", "food", True)
    printed = command(db, "add", "-", stdin="\ufeffI draw [bold]maps[/]\x1b[2J\r\n\r\nI own a kayak\r\n").stdout
    assert len(printed.splitlines()) == 2
    assert "] I draw [bold]maps[/]\ufffd[2J\n" in printed


def test_search_ranks_and_loads_nothing_heavy(db):
    line = [sys.executable, "-X", "importtime", "-m", "jepa_memory", "search", "which nuts must I avoid?", "--json"]
    result = subprocess.run([*line, "--db", db, "--user", "ana"], capture_output=True, text=True)
    assert texts(result) == ["I'm allergic to peanuts", "I cycle to work"]
    assert json.loads(result.stdout)[0]["signals"]["raw"] > 0.3
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "sentence_transformers", "sklearn", "hydra", "wandb", "openai", "prompt_toolkit"}


def test_list_filters_and_keeps_users_apart(db):
    assert texts(command(db, "list", "--until", "2024-01-05", "--json")) == ["I'm allergic to peanuts"]
    assert texts(command(db, "list", "--tag", "commute", "--json")) == ["I cycle to work"]
    assert texts(command(db, "list", "--json", user="nobody")) == []


def test_a_misspelt_store_or_user_is_named_and_no_store_is_made(db, tmp_path):
    typo = tmp_path / "typo.db"
    for reading in (["list"], ["search", "bees"]):
        result = command(typo, *reading, "--json")
        assert texts(result) == [] and f"There is no store at {typo}" in result.stderr
    for writing in (["forget", "--all", "--yes"], ["export"], ["learn"], ["rollback"]):
        result = command(typo, *writing)
        assert result.returncode == 1 and "There is no store" in result.stderr
    assert not typo.exists()
    assert "such as 'ana'" in command(db, "list", user="anna").stderr
    assert "nothing was erased" in command(db, "forget", "--all", "--yes", user="anna").stderr


def test_the_version_and_the_short_help_flag():
    assert commands.command("--version").stdout == f"jepa-memory {version('jepa-memory')}\n"
    assert commands.command("search", "-h").stdout.startswith("Usage: jepa-memory search")


@pytest.mark.parametrize("everything", [False, True])
def test_forget_again_finishes_an_erasure_that_was_cut_short(db, monkeypatch, everything):
    def full(self):
        raise StoreError("the disk is full.")

    def on_disk():
        return any(b"zyxberry" in path.read_bytes() for path in db.parent.glob("m.db*") if path.name != "m.db-shm")

    with Memory(db, llm=None) as server:  # it stays open, so closing does not tidy the file
        fact = server.add("I love zyxberry", user="ana")
        arguments = ["--all", "--yes"] if everything else [fact.id]
        with monkeypatch.context() as patch:
            patch.setattr(SQLite, "scrub", full)
            assert "until it is repeated" in command(db, "forget", *arguments).stderr
        assert on_disk()
        assert command(db, "forget", *arguments).returncode == 1
        assert not on_disk()


def test_forget_erases_all_that_was_named_or_nothing(db):
    with Memory(db, llm=None) as memory:
        own, others = memory.list(user="ana")[0], memory.list(user="rui")[0]
        for refused in ([own.id, others.id], ["--all"], []):
            result = command(db, "forget", *refused)
            assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert len(memory.list(user="ana")) == 2
        assert "peanuts" in command(db, "forget", own.id).stdout
        assert [fact.text for fact in memory.list(user="ana")] == ["I cycle to work"]
        assert command(db, "forget", "--all", "--yes").returncode == 0
        assert memory.users() == ["rui"]


def test_learn_says_what_it_lacks_and_rollback_undoes_a_promotion(db):
    assert command(db, "learn").stdout.startswith("Not promoted. It takes 20")
    with Memory(db, llm=None) as memory:
        memory._workspace.checkpoints.promote(memory.checkpoint(), "ana", memory._workspace.now())
    assert "no promotion" in command(db, "rollback", user="rui").stdout
    assert [command(db, "rollback").stdout.startswith("Rolled back") for _ in range(2)] == [True, False]

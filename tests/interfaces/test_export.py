import csv
import json

import pytest

from jepa_memory import InputError, Memory
from jepa_memory.interfaces.transfer import export_file, import_file
from tests.support import FIXTURES
from tests.support.commands import command
from tests.support.exports import BRANCHED, CLAUDE, saved
from tests.support.memories import Clock, opened, said, texts

FORMAT_1 = FIXTURES / "format-1"
FORMAT_2 = FIXTURES / "format-2"
SHOP = {"project": "shop", "floor": 2, "open": True}
EVERYTHING = {"kind": ["fact", "message", "summary"], "retired": True}
CHAT = [said("I work at Acme. I love quince", at="2024-01-05"), said("Noted\u2028é", "assistant", at="2024-01-05")]


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def source(tmp_path, clock):
    with opened(tmp_path / "source", clock=clock) as memory:
        memory.observe([*CHAT, *[said("yes", at="2024-01-05")] * 2], user="ana", session="s")
        memory.observe([said("Be brief", "system"), said("I now work at Birch")], user="ana", session="t")
        memory.archive(user="ana")
        bees = memory.add("I keep bees", user="ana", tags=["hobby"], pinned=True)
        memory.feedback("any honey?", user="ana", relevant=[bees.id], history=["I am baking"])
        memory.feedback("honey with quince?", user="ana", relevant=[bees.id])
        memory.set_value("draft", {"To": [10**30, 0.1, None]}, user="ana", ttl=60)
        memory.add("I play the oboe", user="rui")
        yield memory


@pytest.fixture
def target(tmp_path, clock):
    with opened(tmp_path / "target", clock=clock) as memory:
        yield memory


def fact(memory, word, user="ana"):
    return next(each for each in memory.list(user=user) if word in each.text)


def exported(memory, path, user=None):
    export_file(memory, path, user=user)
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_an_export_round_trips_whole(source, target, tmp_path, suffix):
    source.forget(fact(source, "quince").id, user="ana")
    source.forget(fact(source, "oboe", "rui").id, user="rui")
    path = exported(source, tmp_path / f"out.{suffix}")
    assert path.stat().st_mode & 0o077 == 0
    report = import_file(target, path)
    assert (report.added.keys(), report.skipped) == ({"message", "fact", "summary", "pair", "value"}, {})
    assert import_file(target, path).added == {}
    assert exported(target, tmp_path / f"again.{suffix}").read_text() == path.read_text()
    assert target.list(user="ana", **EVERYTHING) == source.list(user="ana", **EVERYTHING)
    assert target.values(user="ana") == source.values(user="ana")
    assert target.search("any honey?", user="ana") == source.search("any honey?", user="ana")
    assert texts(target.history(fact(target, "Birch").id, user="ana"))[0] == "I work at Acme"
    assert target.observe(CHAT, user="ana", session="s").added == 0
    assert target.observe(said("I now work at Birch", at="2024-05-07T09:00"), user="ana").added == 0
    assert import_file(target, saved(tmp_path / "f.csv", "text\nI play the oboe"), user="rui").added == {}
    target.forget(fact(target, "Birch").id, user="ana")
    assert "Birch" not in str(target.list(user="ana", **EVERYTHING))


def test_a_fact_added_by_hand_outlives_a_session_that_repeats_it_after_an_import_too(source, target, tmp_path):
    source.observe(said("I play the oboe"), user="rui", session="s")
    import_file(target, exported(source, tmp_path / "out.jsonl"))
    assert fact(target, "oboe", "rui").sources
    target.forget_session("s", user="rui")
    assert texts(target.list(user="rui")) == ["I play the oboe"]


def test_a_fact_added_by_hand_stays_so_when_merged_with_one_from_a_message(source, target, tmp_path):
    source.add("I keep bees", user="eve", at="2024-01-05")
    target.observe(said("I keep bees", at="2024-01-05"), user="eve", session="s")
    assert import_file(target, exported(source, tmp_path / "out.jsonl", "eve")).added == {}
    target.forget_session("s", user="eve")
    assert texts(target.list(user="eve")) == ["I keep bees"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_an_older_export_does_not_undo_an_erasure(source, tmp_path, suffix):
    path = exported(source, tmp_path / f"old.{suffix}")
    source.forget(fact(source, "quince").id, user="ana")
    report = import_file(source, path)
    assert (report.added, report.skipped["erased earlier"] > 0) == ({}, True)
    assert "quince" not in exported(source, tmp_path / "new.jsonl").read_text()


def test_a_newer_export_brings_changes_and_names_what_it_erased(source, target, tmp_path):
    import_file(target, exported(source, tmp_path / "old.jsonl"))
    source.update(fact(source, "bees").id, user="ana", text="I keep hens")
    source.forget(quince := fact(source, "quince").id, user="ana")
    report = import_file(target, exported(source, tmp_path / "new.jsonl"))
    assert texts(target.history(fact(target, "hens").id, user="ana")) == ["I keep bees", "I keep hens"]
    assert "bees" not in str(target.list(user="ana"))
    assert any(quince in notice for notice in report.notices)


def test_stores_that_saw_the_same_messages_merge_without_twins(source, target, tmp_path):
    target.observe(CHAT, user="eve", session="s", extract=False)
    import_file(target, exported(source, tmp_path / "ana.jsonl", "ana"), user="eve")
    assert texts(target.list(user="eve", kind="message")) == texts(source.list(user="ana", kind="message"))
    target.forget(fact(target, "quince", "eve").id, user="eve")
    assert "quince" not in str(target.list(user="eve", **EVERYTHING))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: ['{"format": "jepa-memory", "version": 3}', *lines[1:]], "version 3.*Upgrade"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: lines[1:], "first line is missing"),
        (lambda lines: lines + lines, "follows the export's end"),
        (lambda lines: [lines[0], *lines[-2:0:-1], lines[-1]], "out of order"),
        (lambda lines: [line.replace('"fact"', '"rumour"') for line in lines], r"line \d+: record.kind"),
    ],
)
def test_a_damaged_export_is_refused_untouched(source, target, tmp_path, damage, cause):
    lines = exported(source, tmp_path / "out.jsonl").read_text().splitlines()
    with pytest.raises(InputError, match=cause):
        import_file(target, saved(tmp_path / "bad.jsonl", "\n".join(damage(lines))))
    assert target.users() == []


def test_csv_runs_no_formula_and_reads_back(target, tmp_path):
    risky = ["=1+1", "+44 is my code", "@home I cook", "'=quoted", "tea;=2+2", "list:\n-milk", '陶芸, "say" I']
    target.observe([said(text, name="=me") for text in risky], session="-s", extract=False)
    path = exported(target, tmp_path / "out.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    for delimiter in ",;\t":
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert not [c for row in csv.reader(file, delimiter=delimiter) for c in row if c[:1] in [*"=+-@"]]
    import_file(target, path, user="copy", extract=False)
    assert [(m.text, m.speaker, m.session) for m in target.list(user="copy", kind="message")] == [
        (text, "=me", "-s") for text in risky
    ]


def test_a_failed_export_leaves_files_alone(source, tmp_path):
    path = saved(tmp_path / "out.jsonl", "precious")
    with pytest.raises(InputError, match="Nothing is stored for the user 'anna'"):
        export_file(source, path, user="anna")
    with pytest.raises(InputError, match="the store itself"):
        export_file(source, tmp_path / "source" / "m.db", user="ana", format="jsonl")
    with pytest.raises(InputError, match="must be one of jsonl, json, csv"):
        export_file(source, tmp_path / "out.xlsx", user="ana")
    with pytest.raises(InputError, match="not an earlier export"):
        export_file(source, path, user="ana")
    assert path.read_text() == "precious"


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_an_export_replaces_an_earlier_one(source, tmp_path, suffix):
    path = exported(source, saved(tmp_path / f"out.{suffix}", ""), "ana")
    assert "oboe" in exported(source, path, "rui").read_text()


def test_what_the_first_release_exported_is_restored_with_its_links_and_erasures(target, tmp_path):
    """The files in `FORMAT_1` are never to be written again."""
    report = import_file(target, FORMAT_1 / "export.jsonl")
    assert (report.added, report.skipped) == ({"message": 5, "fact": 5, "summary": 5, "pair": 1, "value": 1}, {})
    bees, home = fact(target, "bees"), fact(target, "Braga")
    assert (bees.tags, bees.pinned, bees.importance, bees.at.year) == (("hobby",), True, 0.92, 2023)
    assert texts(target.history(home.id, user="ana")) == ["I live in Porto", "I moved to Braga"]
    assert target.get(home.sources[0], user="ana").session == "monday"
    assert target.search("any plans?", user="ana")[0].id == bees.id
    assert target.values(user="ana") == {"draft": {"to": "Rui"}}
    assert texts(target.list(user="rui")) == ["週末は京都で陶芸を習っています"]
    # Its hashes still hold: the originals add nothing, and the allergy that was erased stays so.
    assert import_file(target, saved(tmp_path / "chats.json", [BRANCHED, CLAUDE]), user="ana").added == {}
    assert import_file(target, saved(tmp_path / "f.csv", "text\nI'm allergic to peanuts"), user="ana").added == {}
    target.forget(home.id, user="ana")
    assert "Braga" not in str(target.list(user="ana", **EVERYTHING))


def test_the_first_releases_table_is_read(target):
    import_file(target, FORMAT_1 / "export.csv", extract=False)
    assert texts(target.list(user="ana")) == ["I keep bees", "=1+1 is my favourite sum", "I moved to Braga"]
    assert (fact(target, "bees").tags, fact(target, "bees").pinned) == (("hobby",), True)
    assert len(target.list(user="ana", kind="message")) == 5


def test_an_export_of_version_2_is_restored_with_its_scopes_links_and_erasures(target):
    report = import_file(target, FORMAT_2 / "export.jsonl")
    assert (report.added, report.skipped) == ({"message": 4, "fact": 10, "summary": 4, "pair": 1, "value": 1}, {})
    home = fact(target, "Braga", "dora")
    assert texts(target.history(home.id, user="dora")) == ["I live in Porto", "I moved to Braga"]
    assert [each.metadata for each in target.list(user="dora", where={"floor": 2}, **EVERYTHING)] == [SHOP] * 6
    assert target.get(home.sources[0], user="dora").session == "tuesday"
    assert target.values(user="ana") == {"draft": {"to": "Ben"}}
    assert target.add("I collect stamps", user="ana", at="2024-04-01").text == "[erased]"


def test_a_table_of_version_2_is_read_with_its_scopes(target):
    assert import_file(target, FORMAT_2 / "export.csv", extract=False).added == {"message": 4, "fact": 8}
    scopes = {each.text: each.metadata for each in target.list(user="dora")}
    assert scopes == {"I live in Oslo": {"project": "novel"}, "=1+1 is my favourite sum": {}, "I moved to Braga": SHOP}
    assert [each.metadata for each in target.list(user="dora", kind="message")] == [SHOP] * 2


def test_a_reply_to_a_placeholder_is_imported_wherever_a_batch_ends(target, monkeypatch):
    monkeypatch.setattr("jepa_memory.interfaces.transfer.importer._BATCH", 1)
    import_file(target, FORMAT_1 / "export.csv", extract=False)
    assert "Noted" in texts(target.list(user="ana", kind="message"))


def test_postgresql_imports_and_exports_as_sqlite_does(source, clock, tmp_path, postgres_url):
    chats = saved(tmp_path / "chats.json", [BRANCHED, CLAUDE])
    import_file(source, chats, user="ana")
    source.forget(fact(source, "quince").id, user="ana")
    path = exported(source, tmp_path / "sqlite.jsonl")
    with Memory(postgres_url, llm=None, clock=clock) as server:
        assert import_file(server, path).skipped == {}
        again = exported(server, tmp_path / "postgres.jsonl")
        assert sorted(again.read_text().splitlines()) == sorted(path.read_text().splitlines())
        assert server.list(user="ana", **EVERYTHING) == source.list(user="ana", **EVERYTHING)
        assert import_file(server, again).added == import_file(server, chats, user="ana").added == {}
        assert import_file(server, chats, user="eve").added == {"message": 4, "fact": 2}
        server.forget(fact(server, "Porto", "eve").id, user="eve")
        assert import_file(server, chats, user="eve").added == {}
        assert texts(server.list(user="eve")) == ["I'm allergic to peanuts"]


def test_the_commands(tmp_path):
    result = command("import", saved(tmp_path / "c.json", [BRANCHED]), "--user", "ana")
    assert result.stdout.startswith("Added 2 messages, 1 fact for the user ana (format: ChatGPT).\nSkipped 2: tool")
    result = command("export", "--user", "ana", "--json")
    assert json.loads(result.stdout)[3]["text"] == "I live in Porto"
    assert result.stderr == "Exported 2 messages, 1 fact.\n"
    result = command("import", "nowhere.zip")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)

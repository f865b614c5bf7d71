"""Stores of earlier releases, in both databases, under today's migrations and under a made-up next one."""

import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from typer.testing import CliRunner

from jepa_memory import Memory, Record, StoreError
from jepa_memory.admin import doctor
from jepa_memory.admin.backup import backup_store, copy_store
from jepa_memory.interfaces.cli.main import app
from jepa_memory.store import copying, migrations, open_store
from jepa_memory.store.backfill import records_without_codes
from jepa_memory.store.digests import id_digest, query_digest, session_digest, text_digest, timed_digest
from jepa_memory.store.tables import TABLES
from tests.support import FIXTURES
from tests.support.memories import Clock, said, texts
from tests.support.stores import FORMAT_1, contents

# Written by `fill`, with a checkpoint promoted for Ben. Never write it again.
FORMAT_2 = FIXTURES / "format-2" / "store.db"
# Written by `fill`, with a third user who has two scopes. Never write it again.
FORMAT_3 = FIXTURES / "format-3" / "store.db"
TABLES_OF_FORMAT_1 = ("records", "tombstones", "key_values", "retrievals", "pairs", "checkpoints", "users")


@contextmanager
def release(number):
    """Only the migrations that the release of this format had."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:number])
        patch.setattr(copying, "TABLES", TABLES_OF_FORMAT_1)
        yield


def place(number, location, folder):
    """A fixture's rows, in the tables of its own format."""
    shutil.copyfile({1: FORMAT_1, 2: FORMAT_2, 3: FORMAT_3}[number], file := folder / "fixture.db")
    with release(number), closing(open_store(file)) as store:
        copy_store(store, location)


@pytest.fixture
def old(location, tmp_path):
    place(1, location, tmp_path)
    return location


def add_migration(patch, migration):
    patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, migration])


def widen(database, connection):
    """What migrations do: new columns, a new table, an index, and rows that are rewritten in Python."""
    for table in TABLES:
        connection.execute(f"ALTER TABLE {table} ADD COLUMN extra TEXT NOT NULL DEFAULT '{{;}}'")
    connection.execute(f"CREATE TABLE thumbnails (owner TEXT NOT NULL, data {database.types['blob']})")
    connection.execute("CREATE INDEX records_by_extra ON records (owner, extra)")
    rows = list(connection.execute("SELECT text, owner, id FROM records WHERE text LIKE '%bees'"))
    sql = "UPDATE records SET tags = ? WHERE owner = ? AND id = ?"
    connection.executemany(sql, [(f'["{text.split()[-1]}"]', owner, id) for text, owner, id in rows])


def assert_serves(memory):
    assert doctor.verify(memory._workspace.store) == 10 and memory.users() == ["ana", "ben"]
    assert memory.search("suggest a snack", user="ana")[0].text == "I'm allergic to peanuts"
    assert "lighthouse" in memory.search("the green lighthouse", user="ana", retriever="raw")[0].text
    [job] = memory.list(user="ana", tag="job", retired=True)
    assert texts(memory.history(job.id, user="ana")) == ["I work at Acme", "I now work at Birch"]
    assert memory.values(user="ana") == {"draft": {"to": "Ben"}}
    assert memory.add("I collect stamps", user="ana", at="2024-04-01").text == "[erased]"
    assert memory.add("I keep bees", user="ben").at.year == 2024
    [fact] = memory.observe([said("I play the oboe")], user="cleo").facts
    memory.feedback("music?", user="cleo", relevant=[fact.id])
    memory.set_value("draft", 1, user="cleo")
    assert memory.forget(fact.id, user="cleo").redacted


def test_a_store_of_format_1_still_opens(old):
    assert [name for name in TABLES_OF_FORMAT_1 if not contents(old)[name]] == ["checkpoints"]
    with Memory(old, llm=None, clock=Clock()) as memory:
        assert_serves(memory)


def test_a_store_of_format_2_still_opens_whole(location, tmp_path):
    place(2, location, tmp_path)
    with release(2):
        before = contents(location)
    Memory(location, llm=None).close()
    after = contents(location)
    for name in TABLES_OF_FORMAT_1:
        assert before[name] and [row[: len(before[name][0])] for row in after[name]] == before[name]
    with Memory(location, llm=None, clock=Clock()) as memory:
        assert records_without_codes(memory._workspace.store) == 0
        assert doctor.verify_promoted(memory._workspace.store) == 1
        assert memory.profile(user="ana") == {"work": "Birch", "allergies": ["peanuts"]}
        assert_serves(memory)


def test_a_store_of_format_3_still_opens_whole(location, tmp_path):
    place(3, location, tmp_path)
    with release(3):
        before = contents(location)
    with closing(open_store(location)) as store:
        assert records_without_codes(store) == 0 and doctor.verify(store) == 18
    after = contents(location)
    for name in set(TABLES_OF_FORMAT_1) - {"checkpoints"}:
        assert before[name] and [row[: len(before[name][0])] for row in after[name]] == before[name]
    with Memory(location, llm=None, clock=Clock()) as memory:
        [home] = memory.search("Where do I live?", user="dora", where={"project": "shop"})
        assert home.metadata == {"project": "shop", "floor": 2, "open": True}
        assert texts(memory.history(home.id, user="dora")) == ["I live in Porto", "I moved to Braga"]
        assert texts(memory.list(user="dora", where={"project": "novel"})) == ["I live in Oslo"]
        memory.forget_user("dora")
        assert_serves(memory)


@pytest.mark.parametrize("number", [1, 2])
def test_backup_doctor_and_copy_leave_an_older_store_to_its_own_release(number, location, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--db", location], catch_exceptions=False)

    place(number, location, tmp_path)
    with release(number):
        before = contents(location)
    run("backup", backup := tmp_path / "backup.db")
    run("copy", copy := tmp_path / "copy.db")
    checked = run("doctor")
    assert checked.exit_code == 0 and "Records: 10." in checked.stdout and "older format" in checked.stdout
    with release(number):
        assert contents(location) == contents(backup) == before
    assert contents(copy) == contents(backup)


@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2, FORMAT_3], ids=["1", "2", "3"])
def test_a_new_store_has_the_tables_of_a_migrated_one(tmp_path, fixture):
    """So a released migration has not been edited."""

    def schema(path):
        open_store(path).close()
        with closing(sqlite3.connect(path)) as connection:
            return list(connection.execute("SELECT name, sql FROM sqlite_master ORDER BY name"))

    assert schema(tmp_path / "new.db") == schema(shutil.copyfile(fixture, tmp_path / "old.db"))


def test_a_new_store_and_the_backup_of_an_old_one_have_pages_that_hold_several_facts(tmp_path):
    open_store(tmp_path / "new.db").close()
    with closing(open_store(shutil.copyfile(FORMAT_2, tmp_path / "old.db"))) as store:
        backup_store(store.database, str(tmp_path / "backup.db"))
    for name, size in {"new.db": 16384, "backup.db": 16384, "old.db": 4096}.items():
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            assert list(connection.execute("PRAGMA page_size")) == [(size,)]


def test_digests_are_those_that_format_1_stored():
    """No migration can make those of erased texts again, so with other digests the texts would come back."""
    record = Record(id="a", text="Zoë  swims.", kind="message", role="user", speaker="Ana", session="s", at=Clock()())
    assert timed_digest("ana", record) == "743f3b02b34aac42a6270e78f8f22e62"
    assert session_digest("ana", record) == "1a7f34f9481e36b37ce6bf01d3cb78d0"
    assert text_digest("ana", record) == "808b6c1cbff464426433c8a4b23867bc"
    assert id_digest("a") == "2223a034d3ae2f4865ea47585ad8b4a0"
    assert query_digest("A  Snack?") == "ae6a81a1c2734e34e30228ee5b1c1f00"


def test_erasing_and_copying_know_every_table(location):
    with closing(open_store(location)) as store, store.database.reading() as connection:
        assert store.database.table_names(connection) == {*TABLES, "jepa_memory"}


def test_a_later_migration_applies_once_and_keeps_everything(old, monkeypatch, tmp_path):
    add_migration(monkeypatch, widen)
    with closing(open_store(old)) as store:
        backup = backup_store(store.database, str(tmp_path / "backup.db")).target
    for location in (old, backup):
        with Memory(location, llm=None, clock=Clock()) as memory:
            assert texts(memory.list(user="ben", tag="bees")) == ["I keep bees"]
            assert_serves(memory)


def test_a_failed_migration_leaves_the_store_untouched(old, monkeypatch):
    before = contents(old)
    with monkeypatch.context() as patch:
        add_migration(patch, widen)
        add_migration(patch, lambda _, connection: connection.execute("NOT SQL"))
        with pytest.raises(StoreError):
            open_store(old)
    assert contents(old) == before


def test_an_older_release_stops_even_if_it_has_the_store_open(old, monkeypatch, tmp_path):
    def as_the_newer_release():
        with monkeypatch.context() as patch:
            add_migration(patch, lambda *_: None)
            return contents(old)

    with Memory(old, llm=None, clock=Clock()) as running:
        store = running._workspace.store
        running._workspace._backfill.stop()  # its thread would see the patched migrations, and be the newer release
        with store.writing("ben"):  # so that its entry in the log has to wait
            [hit] = running.search("my hobby", user="ben")
        upgraded = as_the_newer_release()
        for call in (
            lambda: Memory(old, llm=None),
            lambda: running.search("my hobby", user="ben"),
            lambda: running.set_value("draft", 1, user="ben"),
            lambda: running.forget(hit.id, user="ben"),
            lambda: running.forget_user("ben"),
            lambda: backup_store(store.database, str(tmp_path / "backup.db")),
        ):
            with pytest.raises(StoreError, match="Upgrade"):
                call()
    assert as_the_newer_release() == upgraded

"""What only PostgreSQL can do to us."""

import logging
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from jepa_memory import InputError, JepaMemoryError, Memory, StoreError
from jepa_memory.store import open_store
from tests.support.memories import texts
from tests.support.stores import SERVER, new_database, sql

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'jepa-memory'"


def drop_connections(url):
    assert sql(url, f"SELECT pg_terminate_backend(pid, 5000) {OURS}")


def signed_in(url, credentials):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{credentials}@{parts.hostname}:{parts.port}").geturl()


class Cable:
    """Forwards a loopback port to the test server, until it is pulled."""

    def __init__(self, url):
        parts = urlsplit(url)
        self.server, self.plugged, self.ends = (parts.hostname, parts.port), True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.url = parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@{address}").geturl()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                if not self.plugged:
                    near.close()
                    continue
                self.ends += [near, far := socket.create_connection(self.server)]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def pull(self):
        self.plugged = False
        while self.ends:
            with suppress(OSError), self.ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.pull()
        self.listener.close()


@pytest.fixture
def memory(postgres_url):
    with Memory(postgres_url, llm=None) as memory:
        memory.add("I live in Porto")
        yield memory


def test_idle_connections_that_were_dropped_are_replaced_unnoticed(memory, postgres_url):
    database = memory._workspace.store.database
    with database.reading(), database.reading(), database.reading():
        pass
    drop_connections(postgres_url)
    memory.add("I swim")
    assert len(memory.list()) == 2


def test_a_connection_dropped_in_a_write_is_a_clear_error_and_stores_nothing(memory, postgres_url, monkeypatch):
    database, calls = memory._workspace.store.database, []

    def pack(vectors, real=database.pack):
        calls.append(vectors)
        if len(calls) == 2:
            drop_connections(postgres_url)
        return real(vectors)

    monkeypatch.setattr(database, "pack", pack)
    with pytest.raises(StoreError, match=r"dropped the connection\. Nothing was changed"):
        memory.add_many(["I swim", "I keep bees"])
    assert texts(memory.list()) == ["I live in Porto"]
    assert len(memory.add_many(["I swim", "I keep bees"])) == 2 and len(memory.list()) == 3


def test_a_connection_dropped_at_the_commit_does_not_claim_to_know(memory, postgres_url):
    with pytest.raises(StoreError, match="may or may not"), memory._workspace.store.database.writing(1):
        drop_connections(postgres_url)


def test_an_outage_is_a_clear_error_and_the_memory_recovers(postgres_url, caplog):
    caplog.set_level(logging.DEBUG)
    with closing(Cable(postgres_url)) as cable, Memory(cable.url, llm=None) as memory:
        fact = memory.add("I swim")
        cable.pull()
        with pytest.raises(StoreError, match="cannot be reached") as caught:
            memory.add("I keep bees")
        cable.plugged = True
        assert memory.list() == [fact]
    assert (urlsplit(SERVER).password or "\0") not in f"{caplog.text} {caught.value}"


def test_a_full_disk_is_a_clear_error_and_leaves_the_store_whole(memory, postgres_url):
    """A trigger raises the server's own error for it."""
    sql(
        postgres_url,
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'; CREATE TRIGGER "
        "no_room AFTER INSERT ON jepa_memory.records FOR EACH ROW WHEN (new.created > 2) EXECUTE FUNCTION no_room()",
    )
    with pytest.raises(StoreError, match="disk is full"):
        memory.add_many(["I swim", "I keep bees"])
    assert texts(memory.search("anything")) == ["I live in Porto"]


def test_one_users_writer_keeps_no_other_waiting(memory):
    with memory._workspace.store.writing("default"):
        assert memory.add("I keep bees", user="ben")


def test_it_lives_beside_an_applications_tables_and_sql_can_search_its_vectors(postgres_url):
    sql(postgres_url, "CREATE TABLE users (name TEXT); CREATE SCHEMA extras; CREATE EXTENSION vector SCHEMA extras")
    with Memory(postgres_url, llm=None) as memory:
        memory.add_many(["I live in Porto", "I love sushi"])
        [hit] = memory.search("dinner", retriever="raw", k=1)
        vector = str(memory._workspace.encoder.queries(["dinner"])[0].tolist())
    nearest = "SELECT text, vectors[1] OPERATOR(extras.<=>) %s FROM jepa_memory.records ORDER BY 2 LIMIT 1"
    assert sql(postgres_url, nearest, vector) == [(hit.text, pytest.approx(1 - hit.score, abs=1e-5))]
    assert sql(postgres_url, "SELECT * FROM public.users") == []


def test_an_ordinary_role_is_told_what_it_lacks(postgres_url):
    name = urlsplit(postgres_url).path[1:]
    sql(postgres_url, f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss/w rd'")
    url = signed_in(postgres_url, f"{name}:p%40ss%2Fw%20rd")
    try:
        with pytest.raises(StoreError, match="CREATE EXTENSION vector"):
            Memory(url, llm=None)
        sql(postgres_url, "CREATE EXTENSION vector")
        with pytest.raises(StoreError, match="refused this role"):
            Memory(url, llm=None)
        sql(postgres_url, f"CREATE SCHEMA jepa_memory AUTHORIZATION {name}")
        with Memory(url, llm=None) as memory:
            assert [memory.add("I swim")] == memory.list()
    finally:
        sql(postgres_url, f"DROP OWNED BY {name}; DROP ROLE {name}")


def test_a_database_that_cannot_hold_every_script_is_refused():
    with (
        new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as url,
        pytest.raises(StoreError, match="UTF8"),
    ):
        Memory(url, llm=None)


def shown(url):
    with pytest.raises(JepaMemoryError) as caught:
        Memory(url, llm=None)
    assert "\n" not in str(caught.value)
    return caught.value, "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(postgres_url):
    error, trace = shown(signed_in(postgres_url, "postgres:hunter2"))
    assert "password authentication failed" in str(error) and "hunter2" not in trace


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgresql://ana:hunter2@HERE/db", StoreError),
        ("postgres://HERE/db?password=hunter2", StoreError),
        ("postgresql://ana:a@hunter2@HERE/db", InputError),
        ("postgresql://ana:1/hunter2@HERE/db", InputError),
        ("postgresql://ana:hunter2%zz@HERE/db", InputError),
        ("postgresql://ana:hunter2%ff@HERE/db", InputError),
        ("postgresql://ana:hunter2@HERE/db?colour=red", InputError),
        ("postgresql://127.0.0.1:hunter2", InputError),
        ("postgresql+psycopg://ana:hunter2@HERE/db", StoreError),
        ("postgresql:/ana:hunter2@HERE/db", StoreError),
        ("host=127.0.0.1 password=hunter2", StoreError),
    ],
)
def test_no_url_shows_its_password_or_becomes_a_file(url, kind, closed_port, tmp_path):
    error, trace = shown(url.replace("HERE", closed_port))
    assert isinstance(error, kind) and "hunter2" not in trace and not list(tmp_path.iterdir())


def test_the_missing_extra_is_named(closed_port):
    code = "import sys; sys.modules['psycopg'] = None; from jepa_memory.interfaces.cli.main import main; main()"
    command = [sys.executable, "-c", code, "list", "--db", f"postgresql://{closed_port}/db"]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert 'pip install ".[postgres]"' in line


def test_no_statement_is_prepared_as_a_pooler_would_lose_it(postgres_url):
    with closing(open_store(postgres_url)) as store, store.database.reading() as connection:
        for _ in range(10):
            assert connection.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (0,)

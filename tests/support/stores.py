"""What the tests of stores share. conftest.py makes the fixtures available to every test."""

import os
import secrets
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from jepa_memory.store import open_store
from jepa_memory.store.tables import TABLES
from tests.support import FIXTURES
from tests.support.memories import said

SERVER = os.environ.get("JEPA_MEMORY_TEST_POSTGRES", "")
FORMAT_1 = FIXTURES / "format-1" / "store.db"  # `fill` wrote it; never write it again


def sql(url, statement, *parameters):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def new_database(options=""):
    if not SERVER:
        pytest.skip("No PostgreSQL server: `source .ci/postgres.sh` starts one and sets JEPA_MEMORY_TEST_POSTGRES")
    name = f"test_{secrets.token_hex(6)}"
    sql(SERVER, f"CREATE DATABASE {name} {options}")
    try:
        yield urlsplit(SERVER)._replace(path=name).geturl()
    finally:
        sql(SERVER, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url():
    with new_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return str(tmp_path / "m.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def fill(memory):
    """Two fictional users, with a row in every table but that of checkpoints."""
    memory.add("I work at Acme", user="ana", at="2024-01-05", tags=["job"])
    memory.add("週末は京都で陶芸を習っています", user="ana", at="2024-02-01")
    memory.add("The tide came in. " * 50 + "\n\nWe painted the lighthouse green.", user="ana", at="2024-03-01")
    chat = [said("I'm allergic to peanuts. I now work at Birch"), said("Noted.", "assistant")]
    allergy = memory.observe(chat, user="ana", session="monday").facts[0]
    memory.forget(memory.add("I collect stamps", user="ana", at="2024-04-01").id, user="ana")
    memory.archive(user="ana")
    memory.search("any plans?", user="ana", history=["Good morning"])
    memory.feedback("suggest a snack", user="ana", relevant=[allergy.id])
    memory.set_value("draft", {"to": "Ben"}, user="ana")
    memory.add("I keep bees", user="ben", at="2024-01-06")
    memory._workspace.store.log.flush()


def contents(location):
    """Every row, in a form that is the same for both kinds of store."""
    with closing(open_store(location)) as store, store.database.reading() as connection:
        tables = {
            name: list(map(list, connection.execute(f"SELECT * FROM {name}"))) for name in (*TABLES, "jepa_memory")
        }
        for row in tables["records"]:
            for at in (22, 24):  # the vectors, and the next encoder's
                row[at] = row[at] and store.database.unpack(row[at], row[at - 1]).tobytes().hex()
        return {name: sorted(rows, key=repr) for name, rows in tables.items()}

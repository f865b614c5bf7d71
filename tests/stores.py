"""A new, empty place for a store, of either kind. Import the fixtures that a test file uses."""

import os
import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

SERVER = os.environ.get("JEPA_MEMORY_TEST_POSTGRES", "")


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

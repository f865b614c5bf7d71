import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from jepa_memory import CheckpointError, InputError, Memory, StoreError
from jepa_memory.admin import doctor
from jepa_memory.admin.reindex import Reindexed, reindex_store
from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.interfaces.cli.main import app
from jepa_memory.retrieval import Checkpoint, embed
from jepa_memory.store import open_store
from jepa_memory.workspace import checkpoints
from tests.support.llm_server import LLMServer, status
from tests.support.memories import Clock, said
from tests.support.stores import FORMAT_1, contents

OTHER = EncoderSpec(document_prefix="passage: ")  # gives other vectors, with no other download


@pytest.fixture
def file(tmp_path):
    shutil.copyfile(FORMAT_1, path := tmp_path / "old.db")
    path.chmod(0o600)
    return str(path)


@pytest.fixture
def filled(file, location):
    run("copy", location, "--db", file)
    return location


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def verdicts(*arguments):
    result = run("doctor", "--json", *arguments)
    found = {each["part"]: f"{each['verdict']}: {each['text']}" for each in json.loads(result.stdout)}
    assert result.exit_code == ('"failed"' in result.stdout)
    return found


def promote(location, user):
    with Memory(location, llm=None) as memory:
        memory._workspace.checkpoints.promote(Checkpoint(encoder=EncoderSpec(), width=384), user, Clock()())


def test_a_copy_and_its_backup_hold_every_row(file, location, tmp_path):
    promote(file, "ana")
    Memory(location, llm=None).close()  # a server that was started early
    assert "10 records of 2 users" in run("copy", location, "--db", file).stdout
    run("backup", backup := tmp_path / "backups" / "b.db", "--db", location)
    assert [(path, path.stat().st_mode & 0o777) for path in backup.parent.iterdir()] == [(backup, 0o600)]
    assert contents(file) == contents(location) == contents(backup)


def test_an_erased_users_mark_goes_into_copies_and_backups_but_no_export(file, location, tmp_path):
    with Memory(file, llm=None) as memory:
        memory.forget_user("ben")
    assert "of 1 user" in run("copy", location, "--db", file).stdout
    run("backup", backup := tmp_path / "b.db", "--db", location)
    with closing(open_store(backup)) as store, store.reading("ben") as tables:
        assert tables.withholds_history() and store.users() == ["ana"]
    assert "failed" not in str(verdicts("--db", location))
    exported = run("export", "--all-users", "--db", location).stdout
    assert '"ana"' in exported and '"ben"' not in exported and "withheld" not in exported


def test_nothing_is_overwritten_and_no_source_is_made_up(file, filled, tmp_path):
    before = contents(filled)
    for source in (file, filled):
        with pytest.raises(StoreError, match="already holds"):
            run("copy", filled, "--db", source)
    (tmp_path / "stale.db-wal").touch()
    for target in (file, tmp_path, tmp_path / "stale.db", "", f"{file}/b.db", "postgresql://ana:hunter2@127.0.0.1/db"):
        with pytest.raises(InputError) as caught:
            run("backup", target, "--db", filled)
        assert "hunter2" not in str(caught.value)
    for command in ("backup", "copy", "reindex"):
        with pytest.raises(StoreError, match="no store"):
            run(command, "new.db", "--db", "misspelt.db")
    assert contents(filled) == before and not {"new.db", "misspelt.db"} & {path.name for path in tmp_path.iterdir()}


def test_a_backup_during_writes_is_one_moment(location, tmp_path):
    stop, begun = threading.Event(), threading.Event()

    def write():
        while not stop.is_set():
            memory.observe([said("I love sushi"), said("Noted", "assistant")])
            begun.set()

    with Memory(location, llm=None) as memory, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            assert begun.wait(60)
            for name in "abc":
                run("backup", tmp_path / name, "--db", location)
        finally:
            stop.set()
        writing.result()
    for name in "abc":
        with Memory(tmp_path / name, llm=None) as backup:
            assert doctor.verify(backup._workspace.store) == 1 + 2 * len(backup.list()[0].sources)


def test_a_file_that_cannot_grow_fails_in_one_line_and_leaves_nothing(file, tmp_path):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
from jepa_memory.interfaces.cli.main import main
main()
"""
    with Memory(file, llm=None) as memory:
        memory.add("".join(f"Paragraph {number}.\n\n" for number in range(100)))
    before = contents(file)
    for command in (["backup", "b.db"], ["add", "".join(f"Section {number}.\n\n" for number in range(150))]):
        result = subprocess.run([sys.executable, "-Bc", code, *command, "--db", file], capture_output=True, text=True)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and "space" in line
    assert contents(file) == before and [path.name for path in tmp_path.iterdir()] == ["old.db"]


@pytest.mark.parametrize("step", ["copying._insert", "draft.Draft.move_into"])
def test_a_killed_backup_leaves_nothing(file, tmp_path, step):
    code = f"""
import os, signal
from jepa_memory.interfaces.cli.main import main
from jepa_memory.store import copying, draft
step = {step}
{step} = lambda *arguments: (step(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main()
"""
    if step.endswith("move_into") and sys.platform != "linux":
        pytest.skip("Only Linux can name a file after writing it")
    result = subprocess.run([sys.executable, "-Bc", code, "backup", "backups/b.db", "--db", file])
    assert result.returncode == -signal.SIGKILL and not list((tmp_path / "backups").iterdir())


@pytest.mark.parametrize("nameless", [True, False])
def test_a_backup_is_moved_into_place_whole_and_in_wal_mode(file, tmp_path, monkeypatch, nameless):
    monkeypatch.setattr("jepa_memory.store.draft._CHUNK", 30_000)
    if not nameless:
        monkeypatch.setattr("jepa_memory.admin.backup._nameless", lambda folder: None)
    run("backup", path := tmp_path / "backups" / "b.db", "--db", file)
    assert list(path.parent.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(path)) as connection:
        assert list(connection.execute("SELECT * FROM pragma_journal_mode, pragma_integrity_check")) == [("wal", "ok")]
    assert contents(path) == contents(file)


class Watched(Encoder):
    """OTHER, with something to do before each batch."""

    def __init__(self, meanwhile=lambda: None):
        super().__init__(OTHER)
        self.meanwhile = meanwhile

    def encode(self, texts):
        if texts != ["test"]:
            self.meanwhile()
        return load_encoder(EncoderSpec()).encode(texts)


def reindex(location, encoder, progress=lambda done, total: None):
    with closing(open_store(location)) as store:
        return reindex_store(store, encoder, progress)


def interrupt(done, total):
    raise KeyboardInterrupt


def assert_moved(location):
    with closing(open_store(location)) as store:
        assert store.encoder() == OTHER and doctor.verify(store)
        for user in store.users():
            with store.reading(user) as tables:
                [(rows, embeddings)] = tables.records(0)
            expected = embed(Watched(), [row.record for row in rows])
            for found, own in zip(embeddings, expected, strict=True):
                np.testing.assert_allclose(found.vectors, own.vectors, atol=0.02)
                assert list(map(len, found.codes)) == list(map(len, own.codes))


def test_an_interrupted_reindex_leaves_the_store_usable_and_resumes(filled, monkeypatch):
    monkeypatch.setattr("jepa_memory.store.reindex._BATCH", 4)
    promote(filled, "ana")
    with Memory(filled, llm=None, clock=Clock()) as running:
        before = running.search("job", user="ana")
        with pytest.raises(KeyboardInterrupt):
            reindex(filled, Watched(), interrupt)
        assert running.search("job", user="ana") == before and "unfinished" in verdicts("--db", filled)["store"]
        assert reindex(filled, Watched()) == Reindexed(records=6, checkpoints=1)
        for call in (running.search, running.add):
            with pytest.raises(StoreError, match="holds vectors from"):
                call("I swim", user="ana")
    assert_moved(filled)


def test_a_reindex_follows_what_is_written_and_erased_meanwhile(filled):
    def write():
        if todo:
            memory.forget(todo.pop(), user="ana")
            memory.forget_user("ben")
            memory.add("I swim", user="cleo")

    with Memory(filled, llm=None) as memory:
        todo = [fact.id for fact in memory.list(user="ana") if "peanuts" in fact.text]
        reindex(filled, Watched(write))
        assert memory.users() == ["ana", "cleo"]
    assert_moved(filled)


def test_naming_the_present_encoder_finishes_the_token_codes(filled, encoder, monkeypatch):
    monkeypatch.setattr("jepa_memory.store.backfill._BATCH", 4)
    with pytest.raises(KeyboardInterrupt):
        reindex(filled, encoder, interrupt)
    assert "without token codes: 6." in verdicts("--db", filled)["store"]
    heard = []
    assert reindex(filled, encoder, lambda *progress: heard.append(progress)) is None and heard == [(4, 6), (6, 6)]
    assert verdicts("--db", filled)["store"].startswith("ok")


def test_a_local_encoder_whose_weights_changed_is_refused_until_reindexed(tmp_path, monkeypatch):
    def retrained():
        weights.write_bytes(weights.read_bytes() + b"more")
        encoder = Watched()
        encoder.spec = EncoderSpec(name=str(weights.parent))
        monkeypatch.setattr(doctor, "load_encoder", lambda spec: encoder)
        return encoder

    (weights := tmp_path / "model.safetensors").touch()
    with Memory(path := tmp_path / "m.db", encoder=retrained(), llm=None) as memory:
        memory.add("I keep bees")
    encoder = retrained()
    with pytest.raises(StoreError, match="has changed"):
        Memory(path, encoder=encoder, llm=None)
    assert verdicts("--db", path)["encoder"].startswith("failed: The weights")
    assert reindex(path, encoder) == Reindexed(records=1, checkpoints=0)
    Memory(path, encoder=encoder, llm=None).close()
    assert verdicts("--db", path)["encoder"].startswith("ok")


def test_naming_the_present_encoder_calls_a_move_off(file):
    Memory(file, llm=None).close()  # which gives it its token codes
    before = contents(file)
    with pytest.raises(KeyboardInterrupt):
        reindex(file, Watched(), interrupt)
    assert "already uses" in run("reindex", "all-MiniLM-L6-v2", "--db", file).stdout and contents(file) == before
    with pytest.raises(StoreError, match="taken over"):
        reindex(file, Watched(lambda: run("reindex", "all-MiniLM-L6-v2", "--db", file)))
    assert contents(file) == before


def test_the_doctor_passes_a_whole_store_and_changes_nothing(filled, monkeypatch):
    promote(filled, None)
    before = contents(filled)
    with LLMServer({"facts": [{"text": "I keep bees"}]}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        found = verdicts("--db", filled)
    assert {part: line[:2] for part, line in found.items()} == dict.fromkeys(
        ["store", "encoder", "checkpoint", "llm"], "ok"
    )
    assert contents(filled) == before


@pytest.mark.parametrize("reply", ["OK", {"facts": []}, {"facts": [{"text": "Plays golf"}]}])
def test_the_doctor_fails_an_llm_that_answers_but_cannot_extract(reply, monkeypatch):
    with LLMServer(reply) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        assert [finding.verdict for finding in doctor._part("llm", doctor._llm)] == ["failed"]


def test_the_doctor_creates_no_store(location, tmp_path):
    for _ in range(2):
        assert verdicts("--db", location)["store"].startswith("note: There is no store")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("damage", "part", "words"),
    [
        ("DELETE FROM records WHERE kind = 'message'", "store", "missing"),
        ("UPDATE records SET vectors = substr(vectors, 1, 400) WHERE owner = 'ben'", "store", "do not fit"),
        ("UPDATE records SET at = 'hunter2'", "store", "cannot be read"),
        ("UPDATE users SET revision = 1", "store", "newer"),
        ("UPDATE jepa_memory SET value = '99' WHERE name = 'format'", "store", "Upgrade"),
        ("UPDATE jepa_memory SET value = '{' WHERE name = 'encoder'", "store", "damaged"),
        ("UPDATE records SET text = 'Something else altogether'", "encoder", "no longer gives"),
        ("UPDATE checkpoints SET data = substr(data, 1, length(data) - 1)", "checkpoint", "damaged"),
    ],
)
def test_the_doctor_names_damage(file, damage, part, words):
    promote(file, "ben")
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(damage)
    found = verdicts("--db", file)
    assert found[part].startswith("failed") and words in found[part] and "hunter2" not in str(found) and len(found) == 4


@pytest.mark.parametrize("upgraded", [False, True])
def test_the_doctor_finds_a_torn_page_and_a_file_that_others_can_read(file, upgraded):
    if upgraded:
        Memory(file, llm=None).close()
    Path(file).chmod(0o644)
    assert "chmod 600" in verdicts("--db", file)["store"]
    with Path(file).open("r+b") as raw:
        raw.seek(4096 * 8)
        raw.write(b"\xff" * 4096)
    assert f"{file} is damaged" in verdicts("--db", file)["store"]


def test_a_key_shows_neither_in_the_doctors_report_nor_in_logs_or_the_store(file, monkeypatch, caplog):
    key = "sk-" + "fictional" * 3
    caplog.set_level("DEBUG")
    with LLMServer(status(401, f"Bad key {key}")) as server:
        for name, value in (server.environment | {"JEPA_MEMORY_LLM_API_KEY": key}).items():
            monkeypatch.setenv(name, value)
        report = verdicts("--db", file)["llm"]
        with Memory(file) as memory:
            shown = [memory.observe([said("I love sushi")], session="s"), memory.archive(), vars(memory), memory.llm]
        assert server.headers[0]["authorization"] == f"Bearer {key}"
    assert report.startswith("failed") and "401" in report
    assert key not in f"{report} {shown} {caplog.text} {contents(file)}"


def test_a_missing_shipped_checkpoint_is_an_error(file, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "bundled", lambda name: tmp_path)
    with pytest.raises(CheckpointError, match="shipped checkpoint is missing"):
        Memory(file, llm=None)
    assert verdicts("--db", file)["checkpoint"].startswith("failed")
    Memory(file, checkpoint=None, llm=None).close()


def test_help_loads_nothing_heavy_and_touches_no_home(tmp_path):
    (home := tmp_path / "home").mkdir(mode=0o500)
    command = [sys.executable, "-BX", "importtime", "-m", "jepa_memory", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(home)})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "doctor" in result.stdout and "typer" in loaded and not list(home.iterdir())
    assert not loaded & {"torch", "numpy", "openai", "onnxruntime", "psycopg", "hydra", "fastapi", "streamlit", "mcp"}

import json
import socket
from dataclasses import replace

import pytest

from jepa_memory.datasets.files import read_users, with_distractors
from jepa_memory.datasets.registry import BUNDLED, bundled_users, fetch
from jepa_memory.datasets.seen import seen_in, unseen
from jepa_memory.datasets.splits import split_users
from jepa_memory.errors import DownloadError, InputError
from jepa_memory.experiments.datasets import load_users
from jepa_memory.experiments.settings import DataSettings

USER = {"user": "u", "memories": [{"id": "m", "text": "I cycle"}], "queries": [{"text": "Hi", "relevant": ["m"]}]}


def read(tmp_path, text, name="pairs.csv"):
    (tmp_path / name).write_text(text)
    return read_users(tmp_path / name, name)


def pairs(users, queries):
    return "query,memory,user\n" + "".join(f"q{u} {q},m{q},u{u}\n" for u in range(users) for q in range(queries))


def test_flat_rows_that_share_a_query_or_a_memory_are_merged(tmp_path):
    (user,) = read(tmp_path, "query,memory\nsnack?,no nuts\nsnack?,vegan\ndinner?,vegan\n")
    assert [memory.text for memory in user.memories] == ["no nuts", "vegan"]
    assert [(query.text, query.relevant) for query in user.queries] == [("snack?", ("m1", "m2")), ("dinner?", ("m2",))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "query,memory,Label\nsnack?,no nuts,1\nsnack?,a van,0\ntrip?,no nuts,0.0\n"),
        ("a.csv", "query;memory;score\nsnack?;no nuts;0,9\nsnack?;a van;FALSE\n"),
        ("a.csv", "query,memory,negative_1,negative_2\nsnack?,no nuts,a van,\n"),
        ("a.jsonl", json.dumps({"query": "snack?", "memory": "no nuts", "negative": ["a van"]})),
    ],
)
def test_a_negative_is_searched_and_is_no_answer(tmp_path, name, text):
    (user,) = read(tmp_path, text, name)
    assert [memory.text for memory in user.memories] == ["no nuts", "a van"]
    assert [(query.text, query.relevant) for query in user.queries] == [("snack?", ("m1",))]


@pytest.mark.parametrize("third", ["Dev", "train"])
def test_a_files_own_split_is_used(tmp_path, third):
    rows = f"a,m,ana,{third}\nb,m,bo,TRAIN\nc,m,cy,test\nd,m,bo,test\n"
    users = read(tmp_path, "query,memory,user,split\n" + rows)
    split = split_users(users)
    parts = [[q.text for user in part for q in user.queries] for part in (split.train, split.validation, split.test)]
    assert parts == [["b"], ["a"], ["d", "c"]]
    assert "is not used" in split_users(users, 0, 3).notices[0]


def test_roles_are_read_in_any_spelling(tmp_path):
    history = [{"role": role, "content": role} for role in ("User", "AI", "human")]
    memories = [{"id": "m", "text": "I cycle", "role": "Human"}]
    line = {"user": "u", "memories": memories, "queries": [{"text": "Hi", "relevant": ["m"], "history": history}]}
    (user,) = read(tmp_path, json.dumps(line), "set.jsonl")
    assert (user.memories[0].role, user.queries[0].history) == ("user", ("User", "human"))
    with pytest.raises(InputError, match="'patron' is not one of user, assistant"):
        read(tmp_path, json.dumps(line).replace("AI", "patron"), "set.jsonl")


def test_history_keeps_the_users_own_turns(tmp_path):
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, "c"]
    line = json.dumps(USER | {"queries": [{"text": "Hi", "relevant": ["m"], "history": history}]})
    assert read(tmp_path, line, "set.jsonl")[0].queries[0].history == ("a", "c")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "question,memory\nx,y\n", "a.csv has no column 'query'"),
        ("a.csv", "query,memory\nx,y\nx,\n", "a.csv, line 3: memory is missing or empty"),
        ("a.csv", "query,memory,user\nx,y,u\nx,y,\n", "line 3: no user"),
        ("a.csv", "query,memory,User ID\nx,y,u\n", "line 2: users are read from the column 'user', not 'user_id'"),
        ("a.csv", "query,memory,label\nx,y,food\n", "line 2: label.*'food' is no label"),
        ("a.csv", "query,memory,label\nx,y,1\nx,z,\n", "line 3: no label"),
        ("a.csv", "query,memory,label\nx,y,1\nx,y,0\n", "line 3: 'y' is both relevant and irrelevant"),
        ("a.csv", "query,memory,split\nx,y,later\n", "line 2: split.*not one of train, validation, test"),
        ("a.csv", "query,memory,split\nx,y,train\nX,z,test\n", "line 3: .* another split"),
        ("a.xlsx", "PK", "Save its sheet as CSV"),
        ("a.csv", "query,memory\n", "holds no query"),
        ("a.jsonl", "", "is empty"),
        ("a.jsonl", json.dumps(USER) + "\n{", "a.jsonl, line 2: not valid JSON"),
        (
            "a.jsonl",
            json.dumps(USER | {"queries": [{"text": "x", "relevant": ["z"]}]}),
            "line 1: .* unknown memory id 'z'",
        ),
        ("a.jsonl", json.dumps(USER | {"memories": USER["memories"] * 2}), "two memories have the id 'm'"),
        ("a.jsonl", f"{json.dumps(USER)}\n{json.dumps(USER)}", "line 2: user 'u' is there twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, name)


def test_distractors_go_to_their_user_or_to_all(tmp_path):
    (tmp_path / "more.csv").write_text("memory,user\nfor all,\nfor one,u1\nm0,\n")
    users = with_distractors(read(tmp_path, pairs(2, 1)), tmp_path / "more.csv")
    assert [[each.text for each in user.distractors] for user in users] == [["for all"], ["for all", "for one"]]


def test_personas_are_split_by_position():
    users = bundled_users("personas")
    split = split_users(users)
    assert (split.test, split.validation, len(split.train)) == (users[::5], users[1::5], 96)


@pytest.mark.parametrize("users", [1, 2, 3, 7])
def test_every_query_is_in_exactly_one_part(tmp_path, users):
    split = split_users(read(tmp_path, pairs(users, 10)))
    parts = [[q.text for user in part for q in user.queries] for part in (split.train, split.validation, split.test)]
    assert all(parts)
    assert len({text for part in parts for text in part}) == sum(map(len, parts)) == 10 * users
    assert any("split by query" in notice for notice in split.notices) == (users <= 2)


@pytest.mark.parametrize("change", [{"name": "renamed"}, {"source": "other", "queries": ()}])
def test_a_user_on_both_sides_is_refused(change):
    users = bundled_users("personas")[:7]
    with pytest.raises(InputError, match="The split leaks"):
        split_users([*users, replace(users[0], **change)])


@pytest.mark.parametrize("users", [1, 10])
def test_what_a_checkpoint_has_not_seen_is_the_test_part(tmp_path, users):
    everyone = read(tmp_path, pairs(users, 10))
    split = split_users(everyone)
    left = unseen(everyone, seen_in(split.train + split.validation))
    assert [user.queries for user in left] == [user.queries for user in split.test]


def test_a_mix_gives_each_set_its_share_whatever_its_size(tmp_path):
    read(tmp_path, pairs(2, 5))
    users = load_users(DataSettings(name="mix", path=str(tmp_path / "pairs.csv"), weights={"personas": 3, "file": 1}))
    share = {
        name: sum(u.weight * len(u.labelled) for u in users if u.source == name) for name in ("personas", "pairs.csv")
    }
    assert share["personas"] == pytest.approx(3 * share["pairs.csv"])


def test_the_bundled_sets_load_and_do_not_leak():
    split = split_users([user for name in BUNDLED for user in bundled_users(name)])
    untested = {"circumstances", "tastes", "catching-up"}
    assert {user.source for user in split.test} == {user.source for user in split.train} - untested
    assert {user.source for user in split.validation} == {user.source for user in split.train}


def test_a_local_copy_with_the_wrong_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("JEPA_MEMORY_DATA", str(tmp_path))
    (tmp_path / "set.json").write_text("[]")
    with pytest.raises(DownloadError, match="wrong SHA-256"):
        fetch("set.json", "0" * 64, "unused")


def test_a_failed_download_names_the_remedy():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DownloadError, match="Put a copy at"):
            fetch("set.json", "0" * 64, f"http://127.0.0.1:{closed.getsockname()[1]}/set.json")

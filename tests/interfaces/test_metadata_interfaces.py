"""Metadata and `where` through the command, REST, export and import."""

import json

import pytest

from jepa_memory import Memory
from jepa_memory.interfaces.transfer import export_file, import_file
from tests.support.commands import command
from tests.support.memories import opened, said
from tests.support.served import served

SHOP = {"project": "shop"}
ODD = {"project": '=1+1, "é" 店\n', "sum": "a,=b", "n": 1, "live": True, "share": 0.1, "channel": 2**63 + 1}


def listed(*arguments):
    return [row["metadata"] for row in json.loads(command(*arguments, "--json").stdout)]


def test_the_command_reads_pairs_and_json():
    pairs = ["project=shop", "n=42", "live=true", "version=1.10", 'code="7"', "url=a=b", "zip=007"]
    options = [part for pair in pairs for part in ("--metadata", pair)]
    expected = SHOP | {"n": 42, "live": True, "version": "1.10", "code": "7", "url": "a=b", "zip": "007"}
    assert listed("add", "I keep bees", *options) == [expected]
    assert '{"project": "game"}' in command("add", "I keep bees", "--metadata", '{"project": "game"}').stdout
    assert listed("list", "--where", "project=shop", "--where", "n=42") == [expected]
    assert listed("search", "bees", "--checkpoint", "none", "--where", "n=null") == [{"project": "game"}]


@pytest.mark.parametrize(
    "given", [["shop"], ["=shop"], ["{project: shop}"], ["a=1", "a=2"], ["a=[1]"], ["a=[1,2]"], ['a={"$in":[1]}']]
)
def test_the_command_refuses_a_bad_filter_in_one_line(given):
    command("add", "I keep bees")
    result = command("list", *(part for each in given for part in ("--where", each)))
    assert result.returncode and not result.stdout and len(result.stderr.splitlines()) == 1 and "where" in result.stderr


def test_rest_takes_metadata_and_where(tmp_path):
    with opened(tmp_path) as memory, served(memory) as client:
        user = "/v1/users/ana"
        fact = client.post(f"{user}/memories", json={"text": "I live in Leeds", "metadata": ODD}).json()
        assert json.dumps(fact["metadata"], sort_keys=True) == json.dumps(ODD, sort_keys=True)
        client.post(f"{user}/memories/batch", json={"texts": ["I keep bees"], "metadata": SHOP})
        client.post(f"{user}/messages", json={"messages": [said("I live in Porto")], "metadata": SHOP})
        query, where = {"query": "where do I live?", "where": SHOP}, {"where": json.dumps(SHOP)}
        assert [hit["metadata"] for hit in client.post(f"{user}/search", json=query).json()["hits"]] == [SHOP, SHOP]
        prompt = client.post(f"{user}/context", json=query).json()["text"]
        assert "Porto" in prompt and "Leeds" not in prompt
        assert [client.get(f"{user}/{kind}", params=where).json()["total"] for kind in ("memories", "messages")] == [
            2,
            1,
        ]
        assert client.get(f"{user}/profile", params={"where": '{"n": 1}'}).json() == {"home": "Leeds"}
        for bad in ("", "project=shop", "null", '{"a": [1]}'):
            refused = client.get(f"{user}/memories", params={"where": bad})
            assert refused.status_code == 400 and "where" in refused.json()["error"]["message"]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_an_export_brings_it_back(tmp_path, suffix):
    def scopes(memory):
        return sorted((each.kind, each.text, each.scope) for each in memory.list(kind=("fact", "message")))

    with opened(tmp_path) as memory, Memory(":memory:", checkpoint=None, llm=None) as other:
        for metadata in (SHOP, ODD, None):
            memory.observe(said("I live in Leeds", at="2024-01-01"), metadata=metadata)
        export_file(memory, tmp_path / f"out.{suffix}")
        assert import_file(other, tmp_path / f"out.{suffix}").added == {"message": 3, "fact": 3}
        assert scopes(other) == scopes(memory) and import_file(other, tmp_path / f"out.{suffix}").added == {}


def test_a_row_with_unreadable_metadata_is_named_and_mem0_keeps_what_fits(tmp_path):
    (tmp_path / "a.csv").write_text('text,metadata\nI keep bees,shop\nI love jazz,n/a\nI row,"{""n"": 1}"\n')
    row = {"id": "m1", "memory": "Plays the oboe", "metadata": SHOP | {"list": [1], "password": "hunter2!x"}}
    with opened(tmp_path) as memory:
        [problem] = import_file(memory, tmp_path / "a.csv").problems
        assert "metadata is not a JSON object" in problem
        for each in (row, row | {"metadata": None}):
            (tmp_path / "mem0.json").write_text(json.dumps({"results": [each]}))
            import_file(memory, tmp_path / "mem0.json")
        assert [fact.metadata for fact in memory.list()] == [{}, {"n": 1}, SHOP]

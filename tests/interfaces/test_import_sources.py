"""Exports as the services deliver them, and tables as people fill them in."""

import io
import json
import zipfile

import pytest

from jepa_memory import InputError
from jepa_memory.interfaces.transfer import import_file
from tests.support.exports import CLAUDE, chatgpt, saved
from tests.support.memories import opened, texts

NOTES = "**Work**\n\nRui tunes pianos. He has a red van.\n\n### Other\n- Owns a **canoe**"
MEMORIES = [{"conversations_memory": NOTES, "project_memories": {"p": "The shed needs a roof."}}]


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        yield memory


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def test_the_portals_inner_zip_is_read_and_neither_attachments_nor_the_profile(memory, tmp_path):
    attachment = zipped({"conversations.json": [chatgpt("b", "A stranger's")]})
    inner = zipped({"conversations-000.json": [chatgpt("a", "Hello")], "upload.zip": attachment})
    files = {"Profile/p.csv": b"name\nRui", "Activity/Conversations_1.zip": inner, "Activity/Files.zip": attachment}
    (tmp_path / "portal.zip").write_bytes(zipped(files))
    import_file(memory, tmp_path / "portal.zip", extract=False)
    assert texts(memory.list(kind="message")) == ["Hello"]


@pytest.mark.parametrize("target", ["", "manifest-1.json"])
def test_claudes_downloads_are_one_export(memory, tmp_path, target):
    names = ["conversations-000.zip", "memories-000.zip", "conversations-001.zip"]
    manifest = saved(tmp_path / "manifest-1.json", {"data_files": [{"filename": name} for name in names]})
    with pytest.raises(InputError, match="only lists Claude's downloads"):
        import_file(memory, manifest)
    (tmp_path / names[0]).write_bytes(zipped({"conversations.json": [CLAUDE]}))
    (tmp_path / names[1]).write_bytes(zipped({"memories.json": MEMORIES}))
    report = import_file(memory, tmp_path / target, extract=False)
    assert (report.format, report.added) == ("Claude", {"message": 2, "fact": 4})
    facts = {"Rui tunes pianos.", "He has a red van.", "Owns a canoe", "The shed needs a roof."}
    assert set(texts(memory.list(retired=True))) == facts
    assert ["conversations-001.zip" in notice for notice in report.notices] == [True]
    (tmp_path / names[2]).write_bytes(b"PK")
    with pytest.raises(InputError, match=r"conversations-001\.zip is not a whole zip"):
        import_file(memory, tmp_path / target)


@pytest.mark.parametrize(
    ("rows", "page", "words"),
    [(1, {"count": 90}, "1 of mem0's 90"), (20, {}, "top_k"), (20, {"count": 20}, ""), (2, {}, "")],
)
def test_a_part_of_mem0s_memories_is_named_as_one(memory, tmp_path, rows, page, words):
    results = [{"id": str(number), "memory": "Rows"} for number in range(rows)]
    notices = import_file(memory, saved(tmp_path / "m.json", {"results": results} | page)).notices
    assert [words in notice for notice in notices] == [True] * bool(words)


def test_a_memory_that_mem0_rewrote_has_the_time_of_the_rewrite(memory, tmp_path):
    row = {"id": "1", "memory": "I live in Faro", "created_at": "2020-01-01", "updated_at": "2023-02-01"}
    import_file(memory, saved(tmp_path / "m.json", [row, row | {"memory": "I row", "updated_at": None}]))
    assert {fact.text: fact.at.year for fact in memory.list()} == {"I live in Faro": 2023, "I row": 2020}


@pytest.mark.parametrize(
    ("others", "months"), [(["25/12/2023"], [4]), (["12/25/2023"], [3]), (["25/12/2023", "12/25/2023"], [])]
)
def test_later_rows_settle_the_order_of_day_and_month(memory, tmp_path, others, months):
    table = "text,date\nI keep bees,03/04/2023\nI own a van,2023/01/02\n" + "".join(f"I row,{at}\n" for at in others)
    import_file(memory, saved(tmp_path / "f.csv", table))
    facts = memory.list(retired=True)
    assert [fact.at.month for fact in facts if "bees" in fact.text] == months
    assert [fact.at.month for fact in facts if "van" in fact.text] == [1]


def test_a_placeholder_in_an_optional_column_costs_no_fact(memory, tmp_path):
    table = "text,date,time,importance,pinned,expires,until,tags,speaker\n"
    table += "I keep bees,2023-05-07,n/a,N/A,-,never,NaN,n/a,Nan"
    assert not import_file(memory, saved(tmp_path / "f.csv", table)).skipped
    [fact] = memory.list()
    assert (fact.at.day, fact.expires, fact.speaker) == (7, None, "Nan") and "n/a" not in fact.tags

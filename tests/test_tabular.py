import json
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jepa_memory import InputError
from jepa_memory.datasets.files import read_users
from jepa_memory.tabular import as_cell, from_cell, read_rows, read_time

CLEAN = 'query,memory\nDessert?,"I love crème brûlée, truly"\nA gift?,"I keep\nbees"\n'
ROWS = [{"query": "Dessert?", "memory": "I love crème brûlée, truly"}, {"query": "A gift?", "memory": "I keep\nbees"}]
SAVED = {
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace("y,m", "y;m").replace('?,"', '?;"'),
    "tabs": CLEAN.replace("y,m", "y\tm").replace('?,"', '?\t"'),
    "header case": CLEAN.replace("query,memory", "Query , MEMORY"),
    "title": "Memory\nExported today, by hand\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\nA gift", "\n\n,\n  \nA gift") + ",,\n",
    "header again": CLEAN.replace("\nA gift", "\nquery,memory\nA gift"),
    "fence": f"```csv\n{CLEAN}```\n",
    "copied": unicodedata.normalize("NFD", CLEAN).replace("I love", "I\u00a0love"),
    "json array": json.dumps(ROWS, indent=2),
    "json lines": '{"Query": "Dessert?", "memory": "I love crème brûlée, truly"}\r\n\r\n'
    '{"query": "A gift?", "memory": "I keep\\nbees"}',
}


def rows(tmp_path, content):
    path = tmp_path / "pairs.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_rows(path, ["query", "memory"])]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    assert rows(tmp_path, SAVED[name]) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["café", "São Paulo", "£5", "é è", "ÉÉ", "it’s 5 €", "×÷§¶±", "charset=utf-8 é"])
def test_a_short_file_keeps_its_few_accents(tmp_path, text, encoding):
    (path := tmp_path / "facts.csv").write_text(f"text\n{text}\n", encoding)
    assert [row for _, row in read_rows(path, ["text"])] == [{"text": text}]


def test_a_text_may_open_with_a_quotation_where_quoting_is_optional(tmp_path):
    dune = '"Dune" is my favourite book'
    table = f'query\tmemory\n{dune}\tI read\nA gift?\t"I keep\nbees"\n'
    assert rows(tmp_path, table) == [{"query": dune, "memory": "I read"}, ROWS[1]]
    (path := tmp_path / "facts.csv").write_text(f"text\n{dune}\n")
    assert [row for _, row in read_rows(path, ["text"])] == [{"text": dune}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        ("question,memory\na,b", "no column 'query'"),
        ("query,memory,Query\na,b,c", "'query' twice"),
        (CLEAN + "a,b,c", "line 5: more cells"),
        (CLEAN + 'a,"b', "line 5.*quotation mark"),
        (CLEAN + '"a, b" c', "line 5.*quotation mark"),
        ('query\tmemory\na\t"b\nc\t"d" e', "line 2.*quotation mark"),
        ('{"query": "a"}\n{"query": ', "line 2: not valid JSON"),
        ('{"query": "a"}\n[1]', "line 2: not a JSON object"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        rows(tmp_path, content)


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-17T14:30:00Z",
        "2024-05-17 20:00+0530",
        "17/05/2024 14:30",
        "5/17/2024 2:30 PM",
        "17.5.2024 14:30",
        "2024/05/17 14:30 UTC",
        "17 May 2024, 14:30",
        "Fri May 17 2024 16:30:00 GMT+0200 (Central European Summer Time)",
        "２０２４年5月17日 14:30",
        "1715956200",
        "1715956200000",
    ],
)
def test_spellings_of_one_time(text):
    assert read_time(text) == datetime(2024, 5, 17, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize("day_first", [None, True])
@pytest.mark.parametrize("text", ["2024. 5. 7. 14:30", "2024. 05. 07. 14:30:00", "Tue 2024. 5. 7. 14:30"])
def test_a_time_that_starts_with_its_year_is_never_day_first(text, day_first):
    assert read_time(text, day_first) == datetime(2024, 5, 7, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2024", "day first or month first"),
        ("Wed 3-4-24", "day first or month first"),
        ("2024-05-17 09:30 CST", "write its offset"),
        ("May 2024", "not a date"),
        ("45429", "not a date"),
        ("yesterday", "not a date"),
    ],
)
def test_a_doubtful_time_is_not_guessed(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_time(text)


def test_one_user_spelt_two_ways_would_leak_across_a_split(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("query,memory,user\nA gift?,I keep bees,ana\nSport?,I row,Ana.")
    with pytest.raises(InputError, match=r"'ana' and 'Ana\.'"):
        read_users(path, "file")


@given(st.text("=+-@'\"; \t\r\na"))
def test_a_cell_starts_no_formula_and_reads_back(text):
    assert not as_cell(text).lstrip(' "').startswith(tuple("=+-@"))
    assert from_cell(as_cell(text)) == text

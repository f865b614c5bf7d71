"""Field cases 17 and 18: times are kept in UTC, and "yesterday" is the writer's."""

from datetime import UTC, datetime

import pytest

from jepa_memory.interfaces.transfer import import_file
from tests.support.memories import opened, said, texts

TEXT, FACT = "Yesterday I went to the dentist", "I went to the dentist on 2023-05-06"
TIMES = ["2023-05-07T23:30:00-07:00", "2023-05-07T07:00:00+09:00", "2023-05-07T12:00:00Z"]


@pytest.mark.parametrize("at", TIMES)
def test_yesterday_counts_from_the_writers_day(tmp_path, at):
    utc = datetime.fromisoformat(at).astimezone(UTC)
    with opened(tmp_path) as memory:
        seen = memory.observe(said(TEXT, at=at))
        assert texts(seen.facts) == [FACT]
        assert {record.at.isoformat() for record in seen.messages + seen.facts} == {utc.isoformat()}
        assert memory.observe(said(TEXT, at=utc)).added == 0
        memory.forget(seen.facts[0].id)
        assert memory.observe(said(TEXT, at=at)).added == 0


@pytest.mark.parametrize("at", [*TIMES, "7 May 2023 23:30 -0700"])
def test_so_it_does_in_an_import(tmp_path, at):
    (file := tmp_path / "turns.csv").write_text(f"role,content,at\nuser,{TEXT},{at}\n")
    with opened(tmp_path) as memory:
        import_file(memory, file)
        assert texts(memory.list()) == [FACT]
        assert not import_file(memory, file).added

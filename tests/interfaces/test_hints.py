"""What the command suggests doing next."""

import shlex

from tests.support.commands import command


def test_the_search_that_an_import_suggests_finds_its_messages(tmp_path):
    file = tmp_path / "history.csv"
    file.write_text("role,text\nassistant,Try the Alfama hotel\n", encoding="utf-8")
    report = command("import", str(file), "--user", "Ana O'Neil").stdout
    _, *arguments, _ = shlex.split(report.split("`")[-2])
    assert "Alfama" in command(*arguments, "hotel").stdout


def test_a_filter_that_matches_nothing_is_named():
    command("add", "I keep bees", "--metadata", "project=shop")
    assert "--where" in command("list", "--where", "project=shpo").stderr
    assert "--where" not in command("list", "--tag", "none").stderr

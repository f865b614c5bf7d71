import json
import zipfile
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import pytest

from jepa_memory import InputError, StoreError
from jepa_memory.interfaces.transfer import import_file, importer
from jepa_memory.workspace.users import Users
from tests.support.commands import command
from tests.support.exports import BRANCHED, CLAUDE, MAY, chatgpt, saved
from tests.support.memories import Clock, opened, said, texts

EVERYTHING = {"kind": ["fact", "message", "summary"], "retired": True}
WHEN = datetime.fromtimestamp(MAY, UTC)
ERASED_IMPORTS = json.loads((Path(__file__).parents[1] / "fixtures" / "erased-imports.json").read_text())
FILES = {
    "chatgpt.json": [chatgpt("a", "I keep bees. I love quince", "Good", "yes", "Good", "yes")],
    "claude.json": [{"uuid": "a", "chat_messages": [{"sender": "human", "text": "I keep bees. I love quince"}]}],
    "openai.jsonl": [{"messages": [said("I keep bees. I love quince"), said("Good", "assistant"), said("yes")] * 2}],
    "mem0.json": {"results": [{"id": "1", "memory": "Keeps bees"}, {"id": "2", "memory": "Loves quince"}]},
    "facts.csv": "text\nI keep bees\nI love quince\nI really love quince\nI work at Acme\nI now work at Birch\n",
    "moves.csv": "text\nI keep bees\nI love quince\nI live in Oslo\nI live in Rome\nI live in Oslo\n",
    "turns.csv": "role,content\nuser,I keep bees. I love quince\nuser,yes\nuser,yes\n",
}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(tmp_path, clock):
    clock.advance(days=30)
    with opened(tmp_path, clock=clock) as memory:
        yield memory


def test_chatgpt_follows_the_kept_branch_and_says_what_it_skipped(memory, tmp_path):
    report = import_file(memory, saved(tmp_path / "conversations.json", [BRANCHED]))
    messages = memory.list(kind="message")
    assert texts(messages) == ["[image]\nI live in Porto", "Porto is lovely."]
    assert {(message.at.timestamp(), message.session) for message in messages} == {(MAY + 0.25, "trip")}
    assert [(fact.text, fact.sources) for fact in memory.list()] == [("I live in Porto", (messages[0].id,))]
    assert (report.format, report.added) == ("ChatGPT", {"message": 2, "fact": 1})
    assert report.skipped == {
        "tool calls and output": 2,
        "on abandoned branches": 1,
        "system prompts and hidden messages": 1,
        "the assistant's reasoning": 1,
    }


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ('Try \ue200entity\ue202["restaurant","Ao 26","Lisbon, PT"]\ue201 too.', ["Try Ao 26 too."]),
        ('Buy \ue200product_entity\ue202["turn0product1", "a kettle"]\ue201.', ["Buy a kettle."]),
        ("See \ue200url\ue202the timetable\ue202turn0search0\ue201.", ["See the timetable."]),
        ("\ue203Take tram 28.\ue204 \ue200cite\ue202turn0search0\ue201 【4:1†source】", ["Take tram 28."]),
        ("【重要】予約してください", ["【重要】予約してください"]),
        ([{"content_type": "image_asset_pointer"}, ""], []),
    ],
)
def test_chatgpts_widgets_leave_their_words_and_a_lone_image_nothing(memory, tmp_path, written, kept):
    import_file(memory, saved(tmp_path / "c.json", [chatgpt("a", "Where?", written)]), extract=False)
    assert texts(memory.list(kind="message")) == ["Where?", *kept]


def test_claude_keeps_the_last_answer_without_its_reasoning(memory, tmp_path):
    report = import_file(memory, saved(tmp_path / "c.json", {"conversations": [CLAUDE]}), extract=False)
    assert [(m.role, m.text, m.at.minute) for m in memory.list(kind="message")] == [
        ("user", "I'm allergic to peanuts", 31),
        ("assistant", "Noted", 33),
    ]
    assert (report.format, report.skipped, memory.list()) == ("Claude", {"on abandoned branches": 1}, [])


def test_a_zip_in_parts_and_its_folder_are_one_export_with_the_newest_first(memory, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/conversations-000.json", json.dumps([chatgpt("b", "I now work at Birch", at=MAY + 999)]))
        archive.writestr("x/conversations-001.json", json.dumps([chatgpt("a", "I work at Acme")]))
        archive.writestr("x/user.json", "{}")
        archive.writestr("__MACOSX/x/._conversations-000.json", b"\0")
        archive.extractall(tmp_path / "folder")
    steps = []
    import_file(memory, tmp_path / "export.zip", progress=lambda *step: steps.append(step))
    assert steps == [(0, 2), (2, 2)]
    [fact] = memory.list()
    assert texts(memory.history(fact.id)) == ["I work at Acme", fact.text]
    assert import_file(memory, tmp_path / "folder").skipped == {"already stored": 2}


@pytest.mark.parametrize("name", FILES)
def test_a_second_import_changes_nothing_and_brings_back_nothing_erased(memory, clock, tmp_path, name, monkeypatch):
    path = saved(tmp_path / name, FILES[name])
    assert import_file(memory, path).added["fact"] >= 2
    before = memory.list(**EVERYTHING)
    clock.advance(days=1)
    monkeypatch.setattr(importer, "_BATCH", 1)
    assert import_file(memory, path).added == {}
    assert memory.list(**EVERYTHING) == before
    while quince := [fact for fact in memory.list() if "quince" in fact.text]:
        memory.forget(quince[0].id)
    assert import_file(memory, path).added == {}
    assert "quince" not in str(memory.list(**EVERYTHING))
    assert "bees" in str(memory.list())


@pytest.mark.parametrize("name", ERASED_IMPORTS)
def test_what_was_erased_stays_out_though_its_file_is_now_read_differently(memory, tmp_path, name):
    with memory._workspace.store.writing("default") as tables:
        tables.add_tombstones(ERASED_IMPORTS[name]["tombstones"].items())
        tables.touch()
    path = saved(tmp_path / name, ERASED_IMPORTS[name]["content"])
    assert import_file(memory, path, user="default").skipped == {"erased earlier": 1}
    assert "quince" not in str([memory.list(user=user, **EVERYTHING) for user in memory.users()])
    import_file(memory, path, user="ben")
    assert "quince" in str(memory.list(user="ben", **EVERYTHING))


@pytest.mark.parametrize("column", ["user", "username", "userId"])
def test_what_the_default_user_erased_is_kept_from_no_other(memory, tmp_path, column):
    import_file(memory, saved(tmp_path / "f.csv", "text\nI love quince"))
    memory.forget(memory.list()[0].id)
    report = import_file(memory, saved(tmp_path / "f.csv", f"{column},text\nben,I love quince\ncy,I love quince"))
    assert (report.added, report.skipped) == ({"fact": 2}, {})


@pytest.mark.parametrize("column", ["user", "userId"])
def test_a_fact_that_the_default_user_added_and_erased_is_imported_for_another(memory, tmp_path, column):
    memory.forget(memory.add("I love quince").id)
    assert import_file(memory, saved(tmp_path / "f.csv", f"{column},text\nana,I love quince")).added == {"fact": 1}


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", "role,text\nuser,I love quince"), ("c.jsonl", [{"messages": [said("I love quince")]}])],
)
def test_a_message_is_not_taken_for_an_erased_fact_with_its_words(memory, tmp_path, name, content):
    import_file(memory, saved(tmp_path / "f.csv", "text\nI love quince"))
    memory.forget(memory.list()[0].id)
    assert import_file(memory, saved(tmp_path / name, content), extract=False).added == {"message": 1}


def test_a_fact_erased_before_any_import_stays_out(memory, tmp_path):
    memory.forget(memory.add("I love quince").id)
    assert import_file(memory, saved(tmp_path / "f.csv", "text\nI love Quince.")).skipped == {"erased earlier": 1}


def test_a_conversation_that_grew_adds_only_its_new_turns(memory, tmp_path):
    turns = [said("Hello"), said("Hi", "assistant"), said("yes"), said("Good", "assistant"), said("yes")]
    import_file(memory, saved(tmp_path / "log.jsonl", [{"messages": turns[:2]}, {"messages": turns[:3]}]))
    assert import_file(memory, saved(tmp_path / "log.jsonl", [{"messages": turns}])).added == {"message": 2}
    assert texts(memory.list(kind="message")) == [turn["content"] for turn in turns]


HOMES = ["I live in Oslo", "I live in Rome", "I live in Oslo"]
GREETING = [said("Hi"), said("Hello!", "assistant")]
MOVES = {
    "facts.csv": "\n".join(["text", *HOMES]),
    "some dated.csv": "role,text,at\nuser,{}\nuser,{}\nuser,Hi,2024-01-01\nuser,{}".format(*HOMES),
    "chats.jsonl": [{"messages": [*GREETING, said(home)]} for home in HOMES],
    "answered.jsonl": [
        {"messages": [*GREETING, said(h), said(f"Reply {n}", "assistant")]} for n, h in enumerate(HOMES)
    ],
    "one session.jsonl": [{"session": "s", "messages": [said(home)]} for home in HOMES],
    "a session each.jsonl": [{"messages": [said(home)]} for home in HOMES],
}
DAY = "2024-05-07"
MOVES_IN_A_DAY = {
    "turns.csv": "role,text,at" + "".join(f"\nuser,{home},{DAY}" for home in HOMES),
    "unsorted.csv": "role,text,at" + "".join(f"\nuser,{home},{DAY}\nuser,Hi,2024-01-01" for home in HOMES),
    "one chat.jsonl": [{"at": f"{DAY}T14:30", "messages": list(map(said, HOMES))}],
    "chats.jsonl": [{"at": DAY, "messages": [said(home)]} for home in HOMES],
    "log.jsonl": [{"at": DAY, "messages": list(map(said, HOMES[:length]))} for length in (1, 2, 2, 3)],
}


@pytest.mark.parametrize("name", MOVES)
def test_a_change_back_holds_in_a_file_without_times(memory, tmp_path, name):
    path = saved(tmp_path / name, MOVES[name])
    import_file(memory, path)
    assert texts(memory.list()) == ["I live in Oslo"]
    assert import_file(memory, path).added == {}


@pytest.mark.parametrize("batch", [1, 200])
@pytest.mark.parametrize("name", MOVES_IN_A_DAY)
def test_a_change_back_holds_among_messages_of_one_date(memory, tmp_path, monkeypatch, name, batch):
    monkeypatch.setattr(importer, "_BATCH", batch)
    path = saved(tmp_path / name, MOVES_IN_A_DAY[name])
    import_file(memory, path)
    assert [text for text in texts(memory.list(kind="message")) if text != "Hi"] == HOMES
    assert texts(memory.list()) == ["I live in Oslo"]
    assert import_file(memory, path).added == {}


@pytest.mark.parametrize("header", ["fact", "message"])
def test_an_item_without_a_time_is_the_newest_and_the_report_counts_what_it_retired(memory, clock, tmp_path, header):
    memory.observe(said("I live in Oslo"))
    clock.advance(days=1)
    path = saved(tmp_path / "f.csv", f"{header}\nI live in Rome\nI live in Porto")
    assert import_file(memory, path).notices == (
        "The import retired 1 of the facts stored earlier. See `list --retired`.",
        "Already replaced or expired: 1 of the added facts. See `list --retired`.",
    )
    assert texts(memory.list()) == ["I live in Porto"]
    assert import_file(memory, path).notices == ()


@pytest.mark.parametrize("batch", [1, 200])
@pytest.mark.parametrize("towns", ["Oslo Rome Oslo", "Oslo Oslo Rome Rome Oslo Oslo Rome Oslo"])
@pytest.mark.parametrize("known", [[], ["I live in Oslo"]])
def test_a_change_back_holds_among_facts_of_one_date(memory, tmp_path, monkeypatch, batch, towns, known):
    monkeypatch.setattr(importer, "_BATCH", batch)
    memory.add_many(known, at="2024-01-01")
    path = saved(tmp_path / "f.csv", "text,at" + "".join(f"\nI live in {town},{DAY}" for town in towns.split()))
    import_file(memory, path)
    before = memory.list(**EVERYTHING)
    assert texts(memory.list()) == ["I live in Oslo"]
    assert texts(before) == [f"I live in {town}" for town, _ in groupby(towns.split())]
    assert import_file(memory, path).added == {} and memory.list(**EVERYTHING) == before


def test_a_copy_of_an_outdated_row_adds_nothing(memory, tmp_path):
    rows = "text,at\nI live in Oslo,2024-01-01\nI live in Rome,2024-02-02\nI live in Oslo,2024-01-01"
    assert import_file(memory, saved(tmp_path / "f.csv", rows)).added == {"fact": 2}


@pytest.mark.parametrize(
    ("lines", "kept"),
    [(["ab", "ab", "abc"], "abc"), (["abc", "bcd"], "abcd"), (["ab", "ax", "abc", "axy"], "abxcy")],
    ids=["retried", "cut to a window", "interleaved"],
)
def test_what_a_log_only_resends_is_stored_once(memory, tmp_path, lines, kept):
    log = [{"session": "s", "messages": list(map(said, line))} for line in lines]
    import_file(memory, saved(tmp_path / "log.jsonl", log), extract=False)
    assert texts(memory.list(kind="message")) == list(kept)


@pytest.mark.parametrize(
    "line",
    [
        lambda user, text: {"user": user, "messages": [said(text)]},
        lambda user, text: {"safety_identifier": user, "messages": [said(text)]},
        lambda user, text: {"metadata": {"user_id": user}, "messages": [said(text)]},
        lambda user, text: {"id": "1", "userId": user, "memory": text},
    ],
)
def test_a_files_users_are_kept_apart_however_it_names_them(memory, tmp_path, line):
    path = saved(tmp_path / "log.jsonl", [line("ana", "I live in Oslo"), line("ben", "I live in Rome")])
    assert import_file(memory, path, user="ana").skipped == {"other users'": 1}
    assert import_file(memory, path).users == ("ana", "ben")
    assert [texts(memory.list(user=user)) for user in ("ana", "ben")] == [["I live in Oslo"], ["I live in Rome"]]


def test_a_requests_metadata_does_not_split_its_conversation(memory, tmp_path):
    log = [{"session": "s", "metadata": {"request": n}, "messages": list(map(said, HOMES[:n]))} for n in (1, 2)]
    import_file(memory, saved(tmp_path / "log.jsonl", log))
    assert (texts(memory.list(kind="message")), texts(memory.list())) == (HOMES[:2], ["I live in Rome"])


@pytest.mark.parametrize("header", ["name,text", "speaker,text,kind", "author,fact", "sender,memory"])
def test_a_fact_keeps_its_speaker_under_any_column(memory, tmp_path, header):
    kind = ",fact" * ("kind" in header)
    import_file(memory, saved(tmp_path / "f.csv", f"{header}\nAna,I live in Oslo{kind}\nBen,I live in Rome{kind}"))
    assert [fact.speaker for fact in memory.list()] == ["Ana", "Ben"]


@pytest.mark.parametrize("table", ["role,text\n,I row", "text,speaker\nI row"])
def test_the_columns_decide_a_rows_kind_even_where_they_are_empty(memory, tmp_path, table):
    assert import_file(memory, saved(tmp_path / "t.csv", table), extract=False).added == {"message": 1}


def test_roles_are_spelt_as_for_training(memory, tmp_path):
    log = [{"messages": [said(text, "human"), said("Noted", "gpt")]} for text in ("I row", "I swim")]
    import_file(memory, saved(tmp_path / "log.jsonl", log), extract=False)
    messages = memory.list(kind="message")
    assert [message.role for message in messages] == ["user", "assistant"] * 2
    assert len({message.session for message in messages}) == 2


def test_json_lines_with_half_an_emoji(memory, tmp_path):
    import_file(memory, saved(tmp_path / "c.jsonl", [{"messages": [said("Cut \ud83d short 🐝 \\ud83d")]}]))
    assert texts(memory.list(kind="message")) == ["Cut \ufffd short 🐝 \\ud83d"]


def test_an_interrupted_import_goes_on(memory, tmp_path, monkeypatch):
    def stop(done, _):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(importer, "_BATCH", 1)
    path = saved(tmp_path / "turns.csv", FILES["turns.csv"])
    with pytest.raises(KeyboardInterrupt):
        import_file(memory, path, progress=stop)
    assert import_file(memory, path).added == {"message": 1}


def test_an_import_keeps_no_messages_in_memory_yet_knows_when_a_fact_was_last_stated(memory, tmp_path, monkeypatch):
    made, for_import = [], Users.for_import
    monkeypatch.setattr(Users, "for_import", lambda users: made.append(for_import(users)) or made[0])
    stated = [("I work at Acme", 0), ("I work at Acme", 2000), ("I now work at Birch", 1000)]
    import_file(memory, saved(tmp_path / "c.json", [chatgpt(str(s), text, at=MAY + s) for text, s in stated]))
    index = made[0].cache.take("default").index
    assert (len(index.records("fact")), len(index.records("message")), memory._workspace.users.cache.nbytes) == (
        2,
        0,
        0,
    )
    assert texts(memory.list()) == ["I work at Acme"]


def test_mem0_users_are_never_poured_into_one(memory, tmp_path):
    rows = [
        {"id": "1", "memory": "Keeps bees", "user_id": "ana", "role": "user", "categories": ["hobbies"]},
        {"id": "2", "memory": "Plays the oboe", "user_id": "rui", "created_at": "2024-05-07T07:30:00-07:00"},
    ]
    path = saved(tmp_path / "mem0.json", {"count": 2, "results": rows})
    with pytest.raises(InputError, match="holds 2 users"):
        import_file(memory, path, user="eve")
    assert import_file(memory, path, user="ana").skipped == {"other users'": 1}
    assert import_file(memory, path).users == ("ana", "rui")
    assert [(fact.text, fact.tags) for fact in memory.list(user="ana")] == [("Keeps bees", ("hobbies",))]
    assert [(fact.text, fact.at) for fact in memory.list(user="rui")] == [("Plays the oboe", WHEN)]


def test_a_spreadsheet_as_saved_with_bad_rows_named(memory, tmp_path):
    table = (
        "Memory\r\n\r\nMemory;Created At;Importance;Tags;Pinned;Category\r\n"
        "I love crème brûlée;7.5.2024 14:30;0,8;sweet, French;TRUE;food\r\n"
        ";;;;;\r\nI keep bees;03/04/2024\r\nI row;;high\r\nTotal;;0,8\r\n"
    )
    report = import_file(memory, saved(tmp_path / "f.csv", table, "cp1252"))
    [fact] = memory.list()
    assert (fact.text, fact.at, fact.importance) == ("I love crème brûlée", WHEN, 0.8)
    assert (fact.tags, fact.pinned, fact.category) == (("sweet", "French"), True, "food")
    assert report.skipped == {"unreadable": 2, "rows of totals": 1}
    assert report.problems[0].startswith("f.csv, line 6: '03/04/2024' may be day first")
    assert report.problems[1].startswith("f.csv, line 7: importance must be")
    assert "Windows-1252" in report.notices[0]


def test_a_chat_log_keeps_its_speakers_apart(memory, tmp_path):
    log = "Date,Time,Sender,Text\n2024-05-07,14:30,Ana,I live in Porto\n2024-05-07,14:31,Rui,I live in Oslo\n"
    import_file(memory, saved(tmp_path / "log.csv", log + "2024-05-07,14:32,Assistant,I live in a computer"))
    assert [(fact.speaker, fact.at.minute) for fact in memory.list()] == [("Ana", 30), ("Rui", 31)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_in_any_encoding_with_half_an_emoji_and_a_bad_message(memory, tmp_path, encoding):
    odd = chatgpt("a", "Cut \udc00 short 🐝 \\udc00", "x" * 1_000_001, "Fine") | {"seed": 10**30}
    report = import_file(memory, saved(tmp_path / "c.json", [odd, {"mapping": {"a": 1}}, 7], encoding))
    assert texts(memory.list(kind="message")) == ["Cut \ufffd short 🐝 \\udc00", "Fine"]
    assert report.skipped == {"unreadable": 3}


@pytest.mark.parametrize("name", ["f.json", "f.jsonl"])
def test_json_in_windows_1252_is_refused_with_the_remedy(memory, tmp_path, name):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        import_file(memory, saved(tmp_path / name, '{"text": "I like the café"}', "cp1252"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.json", json.dumps([BRANCHED, BRANCHED])[:-99], "cut short or is not valid JSON after item 1"),
        ("c.json", " ", "is empty"),
        ("c.json", "[]", "holds no message or fact"),
        ("c.json", '{"theme": "dark"}', "neither a conversation"),
        ("c.json", '[{"a": ' + "[" * 50_000 + "]" * 50_000 + "}]", "not valid JSON"),
        ("c.zip", "PK", "not a whole zip"),
        ("c.csv", "a,b\n1,2", "no column 'text'"),
        ("c.csv", 'text\nI row\n"I keep bees', "line 3.*quotation mark"),
        ("c.csv", "user,text\nana,I row\n,I keep bees", "some rows only"),
        ("c.pdf", "%PDF\0", "not a text file"),
        ("missing.json", None, "Cannot read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_before_anything_is_stored(memory, tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        import_file(memory, tmp_path / name if content is None else saved(tmp_path / name, content))
    assert memory.users() == []


def test_an_import_stops_when_its_user_is_erased(memory, tmp_path, monkeypatch):
    def erase(done, total):
        if done == 1:
            memory.forget_user("default")

    monkeypatch.setattr(importer, "_BATCH", 1)
    with pytest.raises(StoreError, match="erased during the import"):
        import_file(memory, saved(tmp_path / "turns.csv", FILES["turns.csv"]), progress=erase)
    assert memory.users() == []


def test_the_report_counts_the_added_facts_that_list_does_not_show(memory, tmp_path):
    rows = ["I live in Oslo,2023-01-01,", "I live in Rome,2024-01-01,", "I have a cold,2024-01-01,2024-01-09"]
    file = saved(tmp_path / "facts.csv", "\n".join(["text,at,expires", *rows]))
    report = import_file(memory, file)
    assert report.added == {"fact": 3} and texts(memory.list()) == ["I live in Rome"]
    assert report.notices == ("Already replaced or expired: 2 of the added facts. See `list --retired`.",)
    assert import_file(memory, file).notices == ()


def test_the_next_step_stays_in_the_store_that_was_named(tmp_path):
    file = saved(tmp_path / "turns.csv", "role,content\nuser,Hello\n")
    assert "with the same --db" in command("import", file, "--db", "other.db").stdout
    assert command("import", file).stdout.endswith("--kind message WORDS`.\n")

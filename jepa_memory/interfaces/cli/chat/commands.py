"""The chat's slash commands."""

import json
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jepa_memory.errors import InputError, JepaMemoryError
from jepa_memory.interfaces.cli.chat.state import Chat
from jepa_memory.interfaces.cli.output import (
    labelled,
    print_erasure,
    print_rows,
    say_wrapped,
    warn,
)
from jepa_memory.interfaces.hits import answers, day, without_repeats
from jepa_memory.records import Hit, Record
from jepa_memory.terminal import counted, printable, say
from jepa_memory.text.words import words

_SHOWN = 5
_SHORTEST_ID = 6  # so that a word such as "face" is not taken for the start of one


def execute(chat: Chat, name: str, argument: str) -> None:
    if name not in COMMANDS:
        raise InputError(f"There is no command {name}. /help lists them.")
    COMMANDS[name][0](chat, argument)


def _help(chat: Chat, argument: str) -> None:
    for name, (_, takes, does) in COMMANDS.items():
        say(f"{name + ' ' + takes:19} {does}")
    say(f"{'/quit':19} archive the session and leave, as Ctrl+C and Ctrl+D do")


def _memories(chat: Chat, query: str) -> None:
    if query:
        hits = chat.memory.search(query, user=chat.user, k=4 * _SHOWN, kind=("fact", "message"))
        records: Sequence[Record] = without_repeats(hits)[:_SHOWN]
    else:
        records = chat.memory.list(user=chat.user)
    print_rows(records, query)
    if not records:
        say("No facts yet.")


def _profile(chat: Chat, argument: str) -> None:
    profile = chat.memory.profile(user=chat.user)
    say(json.dumps(profile, indent=2, ensure_ascii=False) if profile else "The profile is empty so far.")


def _forget(chat: Chat, wanted: str) -> None:
    if not words(wanted):
        raise InputError("Say what to forget: /forget ID, or /forget and some of its words.")
    record = _by_id(chat, wanted)
    if record is None:
        phrase = f" {' '.join(words(wanted))} "
        found = [each for each in chat.records() if phrase in f" {' '.join(words(each.text))} "]
        # A fact takes its words out of its messages, and those take theirs out of the summaries.
        found = [each for each in found if each.kind == "fact"] or [each for each in found if each.kind == "message"]
        if not found:
            raise InputError("No memory has that id or those words. /memories lists the facts.")
        if len(found) > 1:
            print_rows(found[-20:], wanted)
            say(f"{len(found)} memories match, so nothing was erased. Choose one with /forget ID.", colour="yellow")
            return
        record = found[0]
    if chat.keyboard.interactive:
        print_erasure(chat.memory.preview_forget(record.id, user=chat.user))
    if not chat.keyboard.confirm(f"Erase this {record.kind} for good?"):
        return
    chat.last = None  # it may hold the words, and /good would log them again
    erased = chat.memory.forget(record.id, user=chat.user)
    chat.load_history()
    say_wrapped("Erased: ", labelled(record, query=wanted), colour="green")
    for id in erased.restored:
        say_wrapped("Current again: ", labelled(chat.memory.get(id, user=chat.user)), colour="green")
    warn(erased.notices)


def _why(chat: Chat, argument: str) -> None:
    turn = chat.turn
    hits = turn.context.hits
    shown = hits if argument.lower() == "all" else [hit for hit in hits if hit in hits[:_SHOWN] or hit in turn.used]
    for hit in shown:
        text = labelled(hit, query=turn.text) + ("  (used)" if hit in turn.used else "")
        say_wrapped(f"{hits.index(hit) + 1:2}. {hit.score:.2f}  {day(hit)}  ", text)
        signals = ", ".join(f"{name} {value:.2f}" for name, value in hit.signals.items() if abs(value) >= 0.005)
        say_wrapped("    ", signals, dim=True)
    recalled = counted(len(hits), "memory", "memories") + ("; /why all shows them" if shown != hits else "")
    say(f"Recalled {recalled}. The context took {turn.context.tokens} of {chat.assistant.max_tokens} tokens.")


def _compare(chat: Chat, argument: str) -> None:
    if chat.memory.checkpoint(user=chat.user) is None:
        raise InputError("No predictor is in use, so there is nothing to compare. Load one with /checkpoint FOLDER.")
    query = chat.turn.context.query
    columns = [_search_before(chat, query, retriever) for retriever in ("full", "hybrid")]
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=True)
    for heading in ("With the predictor (full)", "Without (hybrid)"):
        table.add_column(heading, ratio=1, overflow="fold")
    shared = {hit.id for hit in columns[0]} & {hit.id for hit in columns[1]}

    def cell(hit: Hit) -> Text:
        text = printable(f"{hit.score:.2f} {labelled(hit, query=chat.turn.text)}")
        return Text(text) if hit.id in shared else Text(f"{text} *", "bold")

    for number, pair in enumerate(zip_longest(*columns), 1):
        table.add_row(str(number), *(cell(hit) if hit else "" for hit in pair))
    if not any(columns):
        say("Nothing was stored before the last message.")
        return
    Console().print(table)
    if [hit.id for hit in columns[0]] == [hit.id for hit in columns[1]]:
        say("The predictor changes nothing here.", dim=True)
    elif len(shared) < max(map(len, columns)):
        say("* on one side only", dim=True)


def _checkpoint(chat: Chat, name: str) -> None:
    if name:
        memory = chat.open_memory(name)
        try:
            memory.search("", user=chat.user, k=1, retriever=chat.assistant.retriever)
        except JepaMemoryError:
            memory.close()
            raise
        chat.memory.close()
        chat.assistant.memory, chat.checkpoint = memory, name
    checkpoint = chat.memory.checkpoint(user=chat.user)
    if checkpoint is None:
        say("No checkpoint is in use, so no predictor ranks. Load one with /checkpoint FOLDER.")
        return
    parameters = sum(weights.size for weights in checkpoint.predictor.weights.values())
    say(f"Checkpoint: {chat.checkpoint}\nEncoder:    {checkpoint.encoder}")
    say(f"Predictor:  {parameters:,} parameters\nRanker:     {'learned' if checkpoint.rankers else 'built in'}")


def _good(chat: Chat, argument: str) -> None:
    _label(chat, "Useful", relevant=_named(chat, argument))


def _bad(chat: Chat, argument: str) -> None:
    _label(chat, "Not useful", irrelevant=_named(chat, argument))


def _missed(chat: Chat, wanted: str) -> None:
    if not wanted:
        raise InputError("Say which memory was needed: /missed ID, or /missed and some of its words.")
    if record := _by_id(chat, wanted):
        _label(chat, "Needed", relevant=[record])
        return
    hits = _search_before(chat, wanted, "hybrid")
    # A wrong label is learned from, so a guess is offered but never taken.
    exact = [hit for hit in hits if set(words(wanted)) <= set(words(hit.text))]
    found = [hit for hit in exact if hit.kind == "fact"] or exact
    if len(found) == 1:
        _label(chat, "Needed", relevant=found)
    elif hits:
        print_rows(hits, wanted)
        say("Which one? Choose with /missed ID.", colour="yellow")
    else:
        say("Nothing was stored before the last message.")


def _label(chat: Chat, verdict: str, *, relevant: Sequence[Record] = (), irrelevant: Sequence[Record] = ()) -> None:
    if not (relevant or irrelevant):
        raise InputError("Nothing was recalled for the last message. /missed names a memory that should have been.")
    good, bad = [record.id for record in relevant], [record.id for record in irrelevant]
    chat.memory.feedback(chat.turn.context.query, user=chat.user, relevant=good, irrelevant=bad)
    for record in (*relevant, *irrelevant):
        say_wrapped(f"{verdict}: ", labelled(record, query=chat.turn.text), colour="green")


def _named(chat: Chat, argument: str) -> Sequence[Record]:
    """Finds memories by the numbers that /why shows, or by id. With neither, it takes those that the reply used."""
    numbered = {str(number): hit for number, hit in enumerate(chat.turn.context.hits, 1)}
    records = []
    for name in argument.replace(",", " ").split():
        record = numbered.get(name) or _by_id(chat, name)
        if record is None:
            raise InputError(f"{name[:40]!r} is not a recalled memory's number or an id. /why shows the numbers.")
        records.append(record)
    return records or chat.turn.used or answers(chat.turn)[:1]


def _by_id(chat: Chat, start: str) -> Record | None:
    if len(start) < _SHORTEST_ID:
        return None
    found = [record for record in chat.records() if record.id.startswith(start)]
    return found[0] if len(found) == 1 else None


def _search_before(chat: Chat, query: str, retriever: str) -> list[Hit]:
    """Searches what was stored before the last message, which would otherwise find itself."""
    before = chat.turn.at - timedelta(microseconds=1)
    session = chat.memory.list(user=chat.user, kind="message", session=chat.assistant.session, until=before)
    hits = chat.memory.search(
        query,
        user=chat.user,
        k=4 * _SHOWN,
        kind=("fact", "message"),
        until=before,
        retriever=retriever,
        history=[message.text for message in session if message.role == "user" and query == chat.turn.context.query],
    )
    return without_repeats(hits)[:_SHOWN]


COMMANDS: dict[str, tuple[Callable[[Chat, str], None], str, str]] = {
    "/memories": (_memories, "[WORDS]", "the current facts, or the memories that best fit the words"),
    "/profile": (_profile, "", "name, preferences and habits"),
    "/forget": (_forget, "ID|WORDS", "erase a memory for good"),
    "/why": (_why, "[all]", "what the last message recalled, and the signals behind it"),
    "/compare": (_compare, "", "the last message with and without the predictor"),
    "/checkpoint": (_checkpoint, "[NAME]", "show the checkpoint, or change to a folder, default or none"),
    "/good": (_good, "[N...]", "the memories with these numbers were useful"),
    "/bad": (_bad, "[N...]", "these were not"),
    "/missed": (_missed, "ID|WORDS", "this memory should have been recalled"),
    "/help": (_help, "", "this list"),
}

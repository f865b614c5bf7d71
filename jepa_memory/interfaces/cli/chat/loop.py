"""The chat's loop: a turn for each message, from the greeting to the archive."""

import re
from contextlib import suppress

from jepa_memory.assistant import Turn
from jepa_memory.errors import JepaMemoryError
from jepa_memory.interfaces.cli.chat.commands import COMMANDS, execute
from jepa_memory.interfaces.cli.chat.state import Chat
from jepa_memory.interfaces.cli.output import (
    labelled,
    say_wrapped,
    warn,
)
from jepa_memory.interfaces.hits import answers, day
from jepa_memory.remember.observe import Observed
from jepa_memory.terminal import counted, say

_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)  # "/etc/hosts is empty" is a message
_QUIT = ("/quit", "/exit")
_ANSWER = 300  # characters of a memory that stands in for a reply


def run(chat: Chat) -> None:
    _start(chat)
    with suppress(KeyboardInterrupt):
        for line in chat.keyboard.lines([*COMMANDS, *_QUIT]):
            text = line.strip()
            if text.lower() in _QUIT:
                break
            command = _COMMAND.fullmatch(text)
            try:
                if command:
                    execute(chat, command[1].lower(), command[2] or "")
                elif text:
                    _take_turn(chat, text)
            except JepaMemoryError as error:
                if not (command or chat.keyboard.interactive):
                    raise  # a script must not go on as if its message had been stored
                say_wrapped("", str(error), colour="red")
            if text:
                say()
    _recover(chat)  # Ctrl+C may have cut an extraction short
    archived = chat.memory.archive(user=chat.user, session=chat.assistant.session)
    warn(archived.notices)
    if chat.memory.list(user=chat.user, kind="message", session=chat.assistant.session, limit=1):
        say("Session archived.", dim=True)


def _start(chat: Chat) -> None:
    memory, llm = chat.memory, chat.memory.llm
    # This loads the encoder and refuses bad options now, rather than after the first message has been typed.
    memory.search("", user=chat.user, k=1, retriever=chat.assistant.retriever)
    if chat.keyboard.interactive:
        facts = counted(len(memory.list(user=chat.user)), "fact")
        messages = counted(len(memory.list(user=chat.user, kind="message")), "message")
        say(f"User {chat.user}: {facts}, {messages}. /help lists the commands; Ctrl+D leaves.", dim=True)
    if llm is None:
        warn(["No LLM is set up, so answers come from memory. Set OPENROUTER_API_KEY for one."])
    elif chat.keyboard.interactive:
        say(f"Replies come from {llm.model} at {llm.host}.", dim=True)
    _recover(chat)
    archived = chat.assistant.archive()
    if sessions := {summary.session for summary in archived.summaries} - {None}:
        say(f"Archived {counted(len(sessions), 'session')} left open.", dim=True)
    warn(archived.notices)
    chat.load_history()
    say()


def _recover(chat: Chat) -> None:
    for observed in chat.assistant.recover():
        _report(observed)


def _take_turn(chat: Chat, text: str) -> None:
    chat.last = None
    turn, llm = chat.assistant.begin(text), chat.memory.llm
    chat.last = turn
    warn(turn.context.notices)
    try:
        if llm:
            try:
                chat.assistant.answer(turn, llm, lambda piece: say(piece, end=""))
            finally:
                if turn.reply:
                    say()
        if turn.failure:
            warn([str(turn.failure)])
        if turn.failure or not turn.reply:
            _answer_from_memory(turn)
        elif hits := turn.context.hits:
            say(f"Recalled {counted(len(hits), 'memory', 'memories')}; /why shows them.", dim=True)
    finally:  # Ctrl+C keeps the message, and as much of the reply as was read
        _report(chat.assistant.finish(turn))


def _answer_from_memory(turn: Turn) -> None:
    """Prints the best memories with the numbers of /why, which /good and /bad take."""
    hits = answers(turn)
    say("From memory:" if hits else "Nothing recalled.")
    numbers = {hit.id: number for number, hit in enumerate(turn.context.hits, 1)}
    for hit in hits:
        say_wrapped(f"{numbers[hit.id]:2}. {day(hit)}  ", labelled(hit, _ANSWER, turn.text))


def _report(observed: Observed) -> None:
    for word, facts in (("Stored", observed.facts), ("Confirmed", observed.reinforced)):
        for fact in facts:
            say_wrapped(f"{word}: ", labelled(fact), colour="green")
    for fact in observed.superseded:
        say_wrapped("Replaced: ", labelled(fact), dim=True)
    for fact in observed.forgotten:
        say_wrapped("No longer recalled: ", f"{labelled(fact)}. /forget {fact.id} erases it.", colour="green")
    warn(observed.notices)

"""Turns stores of bare facts into the stores that an assistant has: messages, and the facts read from some of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.records import Record

_REQUESTS = 4000  # that the stores draw on, since each has to be encoded
_MOST_REQUESTS = 150  # in one store
_EXCHANGES = 4  # in a session
# Shares of the stores: those with no facts, as after an import, and those whose facts came through `add`.
_NO_FACTS, _ADDED = 0.25, 0.15
_EXTRACTED = 0.8  # elsewhere, the share of the facts that the reader finds
_WITH_REQUEST = 0.5  # the share of the facts that are told in passing, beside a request
_ANSWERED = 0.6  # the share of the messages that have a reply


def chat_stores(users: Sequence[User], share: float) -> list[User]:
    """Copy a share of the users who have only facts, with each fact told in a message among other people's requests.

    Otherwise no training query needs a message without naming it, and none ranks facts against messages.
    """
    random = Random(0)
    plain = [user for user in users if not user.pool and all(memory.kind == "fact" for memory in user.memories)]
    requests = sorted({query.text for user in plain for query in user.queries})
    requests = random.sample(requests, min(len(requests), _REQUESTS))
    replies = sorted({memory.text for user in users for memory in user.memories if memory.role == "assistant"})
    chosen = [user for user in plain if user.labelled and random.random() < share]
    return [_as_chat(user, requests, replies, random) for user in chosen]


def _as_chat(user: User, requests: list[str], replies: list[str], random: Random) -> User:
    own = {query.text for query in user.queries}
    count = min(round(_MOST_REQUESTS ** random.uniform(0.3, 1)), len(requests))
    asked = [text for text in random.sample(requests, count) if text not in own]
    messages = [_message(f"request-{number}", text) for number, text in enumerate(asked)]
    facts = [*user.memories, *user.distractors]
    form = random.random()
    if form >= _ADDED:
        messages += [_message(_source(fact.id), _told(fact.text, requests, own)) for fact in facts]
        extracted = 0 if form < _ADDED + _NO_FACTS else _EXTRACTED
        facts = [replace(fact, sources=(_source(fact.id),)) for fact in facts if random.random() < extracted]
    random.shuffle(messages)
    memories = (*_in_sessions(messages, replies, random), *facts)
    ids = {memory.id for memory in memories}
    queries = tuple(_relabelled(query, ids) for query in user.labelled)
    return replace(user, memories=memories, distractors=(), queries=queries)


def _message(id: str, text: str) -> Record:
    return Record(id=id, text=text, kind="message", role="user")


def _source(fact_id: str) -> str:
    return f"{fact_id}/message"


def _told(fact: str, requests: list[str], own: set[str]) -> str:
    """The message that tells a fact. It is the same in every store, and so is encoded once."""
    random = Random(fact)
    request = random.choice(requests)
    if request in own or random.random() >= _WITH_REQUEST:
        return fact
    statement = fact if fact.endswith((".", "!")) else f"{fact}."
    return random.choice([f"{statement} {request}", f"{request} {statement}"])


def _in_sessions(messages: list[Record], replies: list[str], random: Random) -> Iterator[Record]:
    for number, message in enumerate(messages):
        session = f"session-{number // _EXCHANGES}"
        yield replace(message, session=session)
        if replies and random.random() < _ANSWERED:
            reply = _message(f"reply-{number}", random.choice(replies))
            yield replace(reply, role="assistant", session=session)


def _relabelled(query: Query, ids: set[str]) -> Query:
    """A fact that was not extracted is found in its message. For one that was, the message stands in."""
    relevant = tuple(id if id in ids else _source(id) for id in query.relevant)
    stand_ins = tuple((_source(id), id) for id in query.relevant if id in ids and _source(id) in ids)
    return replace(query, relevant=relevant, stand_ins=stand_ins, negatives=(), grades=())

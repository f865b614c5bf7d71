"""A data set, embedded and indexed just as a store would hold it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jepa_memory import retrieval
from jepa_memory.datasets.dataset import Query, User
from jepa_memory.encoders import Embedding, Encoder
from jepa_memory.encoders.base import folder_version
from jepa_memory.encoders.cache import CachedEncoder
from jepa_memory.extraction import ExtractionSettings, Extractor
from jepa_memory.records import Record


@dataclass(frozen=True, eq=False)
class Case:
    """One query, ready to be put to its user's index."""

    user: User
    label: Query
    query: retrieval.Query
    index: retrieval.Index
    kinds: tuple[str, ...]

    @property
    def weight(self) -> float:
        return self.user.weight * self.label.weight

    def eligible(self, kind: str) -> NDArray[np.bool_]:
        """[N] the records of a kind that the query could have recalled."""
        current: NDArray[np.bool_] = self.index.kinds[kind]["current"]
        return current & ~self.index.among(kind, self.label.echoes)


def prepare(
    users: Sequence[User],
    encoder: Encoder,
    *,
    among: Sequence[User] = (),
    stored: Mapping[str, Embedding] | None = None,
) -> list[Case]:
    """Embed and index the users, and return a case for each query. `stored` holds vectors that exist, by id.

    Users of one pool search each other's memories too, and those of the pool's users in `among`.
    """
    extractor = Extractor(encoder, ExtractionSettings())
    searched = [*users, *(user for user in among if user.pool)]
    described = _describe_facts(searched, extractor, encoder)
    indexes: dict[str | int, retrieval.Index] = {}
    cases: list[Case] = []
    for position, user in enumerate(users):
        key = user.pool or position
        if key not in indexes:
            pool = {each.name: each for each in (*among, *users) if each.pool == key}
            owners = pool.values() or [user]
            records = [record for owner in owners for record in (*owner.memories, *owner.distractors)]
            indexes[key] = retrieval.Index(encoder)
            embeddings = _embeddings(records, encoder, stored or {})
            indexes[key].add(_as_stored(records, embeddings, extractor, described), embeddings)
        kinds = tuple(dict.fromkeys(memory.kind for memory in (*user.memories, *user.distractors)))
        if kinds:
            for label, query in zip(user.queries, _encoded(user.queries, encoder), strict=True):
                cases.append(Case(user, label, query, indexes[key], kinds))
    return cases


def with_fact_keys(cases: Sequence[Case], encoder: Encoder) -> list[Case]:
    """Copy the cases that search only messages, with the facts that the reader finds in them added to the index."""
    extractor = Extractor(encoder, ExtractionSettings())

    def extract(messages: list[str]) -> list[bytes]:
        found = (extractor.extract(Record(id="", text=text, kind="message")).candidates for text in messages)
        return [json.dumps([fact.text for fact in facts]).encode() for facts in found]

    chosen = [case for case in cases if case.kinds == ("message",)]
    keyed = {}
    for index in dict.fromkeys(case.index for case in chosen):
        messages = index.records("message")
        own = [message for message in messages if message.role in (None, "user")]
        stated = _read_cached("facts", list({message.text for message in own}), extract, extractor, encoder)
        facts = [
            Record(id=f"{message.id}/fact-{n}", text=text, speaker=message.speaker, sources=(message.id,))
            for message in own
            for n, text in enumerate(json.loads(stated[message.text]))
        ]
        keyed[index] = retrieval.Index(encoder)
        keyed[index].add([*messages, *facts], retrieval.embed(encoder, [*messages, *facts]))
    return [replace(case, index=keyed[case.index]) for case in chosen]


def _describe_facts(users: Sequence[User], extractor: Extractor, encoder: Encoder) -> dict[str, bytes]:
    """Each fact's category, importance and pin as JSON, by text."""

    def describe(texts: list[str]) -> list[bytes]:
        return [json.dumps([f.category, f.importance, f.pinned]).encode() for f in map(extractor.describe, texts)]

    records = (record for user in users for record in (*user.memories, *user.distractors))
    facts = list({record.text for record in records if record.kind == "fact"})
    return _read_cached("reader", facts, describe, extractor, encoder)


def _read_cached(
    name: str, texts: list[str], compute: Callable[[list[str]], list[bytes]], extractor: Extractor, encoder: Encoder
) -> dict[str, bytes]:
    """Run `compute` on the texts. Its results are cached on disk only if the encoder's vectors are."""
    if isinstance(encoder, CachedEncoder):
        return encoder.lookup(f"{name} {folder_version(extractor.network.folder)}", texts, compute)
    return dict(zip(texts, compute(texts), strict=True))


def _embeddings(records: list[Record], encoder: Encoder, stored: Mapping[str, Embedding]) -> list[Embedding]:
    missing = iter(retrieval.embed(encoder, [record for record in records if record.id not in stored]))
    return [stored[record.id] if record.id in stored else next(missing) for record in records]


def _as_stored(
    records: list[Record], embeddings: list[Embedding], extractor: Extractor, described: dict[str, bytes]
) -> list[Record]:
    """Give records the categories and importance that a new store would predict, so that no label leaks in."""
    records = [replace(record, category=None, confirmed=None, until=None) for record in records]
    for row, record in enumerate(records):
        if record.kind == "fact":
            read, importance, pinned = json.loads(described[record.text])
            category = extractor.categorizer.predict(embeddings[row].vector, read)
            records[row] = replace(record, category=category, importance=importance, pinned=pinned)
    return records


def _encoded(queries: Sequence[Query], encoder: Encoder) -> Iterator[retrieval.Query]:
    needed = [retrieval.Query.texts(encoder, query.text, query.history) for query in queries]
    texts = list(dict.fromkeys(text for group in needed for text in group))
    found = dict(zip(texts, encoder.query_tokens(texts), strict=True))
    for query, group in zip(queries, needed, strict=True):
        own = [found[text] for text in group]
        yield retrieval.Query.encode(encoder, query.text, query.history, query.at, own)

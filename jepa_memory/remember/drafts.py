"""Turns messages into drafts of their facts. These are the slow steps, so they run before any transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from jepa_memory import checks
from jepa_memory.encoders import Embedding, Encoder
from jepa_memory.extraction import Candidate, Extractor
from jepa_memory.extraction.judge import plain
from jepa_memory.records import CONDENSED, Attributes, Record, Span, in_utc, new_id
from jepa_memory.remember.reconcile import Draft
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored
from jepa_memory.store.rows import Offsets, to_offsets
from jepa_memory.text.redaction import ERASED, merged
from jepa_memory.text.sentences import sentence_spans
from jepa_memory.workspace.users import Users

_KNOWN_FACTS = 12  # that the LLM is shown with each message


@dataclass
class Drafts:
    """What was extracted from a batch of messages."""

    facts: list[Draft] = field(default_factory=list)  # requests to forget too, in the order said
    private: set[str] = field(default_factory=set)  # the ids of messages that ask not to be remembered
    notices: list[str] = field(default_factory=list)


class Embeddings(dict[str, Embedding]):
    """Each document's embeddings, so that no text is encoded twice in one call."""

    def add(self, encoder: Encoder, records: Sequence[Record]) -> None:
        missing = [record for record in records if record.document not in self]
        self.update(zip((record.document for record in missing), embed(encoder, missing), strict=True))


def draft_facts(
    users: Users,
    extractor: Extractor,
    user: str,
    messages: Sequence[Record],
    questions: dict[str, str],
    embeddings: Embeddings,
) -> Drafts:
    drafts, found = Drafts(), []
    for message in (message for message in messages if message.role == "user"):
        known = _nearest_facts(users, user, message, embeddings) if extractor.llm else []
        extraction = extractor.extract(message, questions.get(message.id, ""), known)
        found += [(message, candidate) for candidate in (*extraction.forget, *extraction.candidates)]
        drafts.notices += extraction.notices
        if extraction.private:
            drafts.private.add(message.id)
    stated = [(_fact(message, each, message.id in drafts.private), each) for message, each in found]
    drafts.facts = list(to_drafts(users.encoder, extractor, stated, embeddings, users.now()))
    return drafts


def to_drafts(
    encoder: Encoder,
    extractor: Extractor,
    stated: Sequence[tuple[Stored, Candidate]],
    embeddings: Embeddings,
    now: datetime,
) -> Iterator[Draft]:
    """Embed each fact, and give it a category and its candidate's importance, expiry and attributes."""
    embeddings.add(encoder, [stored.record for stored, _ in stated])
    for stored, found in stated:
        embedding = embeddings[stored.record.document]
        category = extractor.categorizer.predict(embedding.vector, found.category, settled=found.by_llm)
        fact = replace(
            stored.record, category=category, importance=found.importance, pinned=found.pinned, expires=found.expires
        )
        attributes = Attributes(found.kind, found.fields, by_hand=not fact.sources)
        yield Draft(stored._replace(record=fact, attributes=attributes), embedding, found, fact.at or now, now)


def _nearest_facts(users: Users, user: str, message: Record, embeddings: Embeddings) -> list[Record]:
    embeddings.add(users.encoder, [message])
    with users.read(user) as state:
        nearest = state.index.nearest(embeddings[message.document].vector, "fact", 4 * _KNOWN_FACTS, message.scope)
    return [fact for fact, _ in nearest if fact.role != CONDENSED and fact.speaker == message.speaker][:_KNOWN_FACTS]


def _fact(message: Record, found: Candidate, private: bool) -> Stored:
    fact = Record(
        id=new_id(),
        text=checks.text(found.text, "A fact"),
        at=message.at and in_utc(message.at),
        session=message.session,
        speaker=message.speaker,
        metadata=message.metadata,
        tags=found.tags,
        sources=(message.id,),
    )
    offsets = (0, len(ERASED)) if private else _with_copies(message.text, found.span)
    return Stored(fact, {message.id: offsets})


def _with_copies(text: str, span: Span) -> Offsets:
    """Return a span with those of its verbatim repeats, for all of which the extractor gives one fact."""
    quote = text[slice(*span)]
    if text.count(quote) == 1:
        return span
    starts = [start for start, end in sentence_spans(text) if plain(text[start:end]) == plain(quote)]
    copies = [(start, start + len(quote)) for start in starts if text.startswith(quote, start)]
    return to_offsets(merged([span, *copies]))

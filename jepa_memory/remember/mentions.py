"""Finds the facts and sentences that reveal an erased fact about this user. What merely shares a word stays."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import regex

from jepa_memory.extraction import Extractor, Judge
from jepa_memory.extraction.judge import plain
from jepa_memory.records import CONDENSED, Record, Span
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.redaction import ERASED, Redactor, topic_words
from jepa_memory.text.sentences import sentence_spans, sentences
from jepa_memory.workspace.state import UserState

# Thresholds on the judge's probability that a sentence reveals the fact, by what other evidence there is.
_SAME_EXCHANGE = 0.25  # it stands beside the fact, or answers a message or a prompt that held it
_SHARED_WORD = 0.5
_SIMILAR_ONLY = 0.85
_NEAR_COSINE = 0.3  # the cosine from which a message that shares no word is read
_MOST_NEAR = 40
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_FIRST_PERSON = r"(?P<my>my|our)|(?:I|we)(?P<am>['’](?:m|re))?|me"
_CAPITALISED = r"(?-i:(?!\p{Ll}))"
_NOT_OPENING_A_QUESTION = r"(?!(?<=(?:^|[.!?\n])\W*)\w+\s(?:(?:I|you|he|she|it|we|they)\b|[^.!?,;:—\n]*\?))"


class Mentions:
    """The mentions of some facts among one user's records."""

    def __init__(self, state: UserState, judge: Judge, facts: Collection[str]) -> None:
        self._state, self._judge, self._facts = state, judge, facts
        self._statements = {state[id].text: _stems(state[id].text) for id in facts}
        self._speakers = defaultdict[str, set[str | None]](set)  # of each statement
        for id in facts:
            self._speakers[state[id].text].add(state[id].speaker)
        others = [fact for fact in state.index.records("fact") if fact.id not in facts and fact.role != CONDENSED]
        self._redactor = Redactor(self._statements, (fact.text for fact in others))
        self._others = others
        # The judge cannot read other scripts, so those statements are matched by their words.
        foreign = [text for text in self._statements if _OTHER_SCRIPT.search(text)]
        self._by_words = Redactor(foreign, (fact.text for fact in others))

    def facts(self) -> set[str]:
        """Return the ids of other facts that reveal these: "my HIV medication is Biktarvy" reveals "I have HIV"."""
        near = self._near("fact")
        found = set()
        for fact in self._others:
            own = set(terms(fact.text))
            for statement, stems in self._revealable(fact).items():
                if stems and stems <= own:
                    needed = _SHARED_WORD
                elif statement in near.get(fact.id, ()) and self._erasable_by_similarity(fact):
                    needed = _SIMILAR_ONLY
                else:
                    continue
                if self._probability(statement, fact.text, fact) >= needed:
                    found.add(fact.id)
        return found

    def passages(self, related: Collection[str], erased: Collection[str]) -> Iterator[tuple[str, list[Span]]]:
        """Yield each message's id with the spans that reveal the facts. `related` messages had them in view."""
        near = self._near("message")
        stems = set[str]().union(*self._statements.values())
        if not self._statements:
            return
        for message in self._state.index.records("message"):
            statements = self._revealable(message)
            if message.id in erased or not statements:
                continue
            is_related = message.id in related
            text, similar = message.text, near.get(message.id, ())
            if is_related or similar or self._redactor.words(text) or stems & set(terms(text)):
                spans = [
                    span for span in _sentences(text) if self._reveals(message, span, statements, is_related, similar)
                ]
                spans += self._by_words.sentences(text) if message.role == "user" else self._by_words.echoes(text)
                if cuts := _without(spans, self._protected(message), text):
                    yield message.id, cuts

    def _revealable(self, record: Record) -> Mapping[str, set[str]]:
        """Return the statements that a record can reveal. A named speaker reveals another's only by naming them."""
        if not _from_named_user(record):
            return self._statements
        return {
            text: self._statements[text]
            for text, speakers in self._speakers.items()
            for speaker in speakers
            if not speaker or speaker == record.speaker or _mentions_name(record.text, speaker)
        }

    def _erasable_by_similarity(self, fact: Record) -> bool:
        """Whether a fact may be erased for its meaning alone, without sharing the erased one's words.

        Not one that the caller added, nor another version of an erased one, which says something else.
        """
        state = self._state
        version = state.latest(fact.id) in {state.latest(id) for id in self._facts}
        return bool(fact.sources) and not state.by_hand(fact.id) and not version

    def _probability(self, statement: str, sentence: str, record: Record) -> float:
        """Return the judge's probability that a sentence of a record reveals a statement."""
        wordings = {_as_said_by(speaker, sentence, record) for speaker in self._speakers[statement]}
        if not _from_named_user(record):  # its "I" or "you" may be the speaker too
            wordings.add(sentence)
        return max(self._judge.tells(statement, wording) for wording in wordings)

    def _reveals(
        self, message: Record, span: Span, statements: Mapping[str, set[str]], is_related: bool, near: Collection[str]
    ) -> bool:
        sentence = message.text[slice(*span)]
        if is_related and self._redactor.words(sentence):
            return True
        own = set(terms(sentence))
        for statement, stems in statements.items():
            if plain(statement) == plain(sentence):
                return True
            if is_related:
                needed = _SAME_EXCHANGE
            elif stems & own:
                needed = _SHARED_WORD
            elif statement in near:
                needed = _SIMILAR_ONLY
            else:
                continue
            if self._probability(statement, sentence, message) >= needed:
                return True
        return False

    def _protected(self, message: Record) -> list[Span]:
        """Return the spans in which the message states facts that stay."""
        staying = (id for id in self._state.stated.get(message.id, ()) if id not in self._facts)
        spans = self._state.spans_in(message.id, staying)
        return [span for span in spans if not self._redactor.words(message.text[slice(*span)])]

    def _near(self, kind: str) -> dict[str, set[str]]:
        """Map each record's id to the statements that it is close to in meaning."""
        index, near = self._state.index, defaultdict[str, set[str]](set)
        records = index.kinds[kind]
        for id in self._facts if records else ():
            cosines = records.by_record(records.vectors @ index.vector(id))
            for row in np.argsort(-cosines)[:_MOST_NEAR]:
                if cosines[row] >= _NEAR_COSINE:
                    near[records.records[row].id].add(self._state[id].text)
        return dict(near)


def repeats_erased(extractor: Extractor, reply: str, erased: Sequence[str]) -> bool:
    """Whether a reply reveals what erased messages said. A client that keeps its own history still sends them."""
    facts = [fact.text for text in erased for fact in extractor.parts(text)] or list(erased)
    judge = extractor.judge()
    revealed = (judge.tells(fact, sentence) >= _SHARED_WORD for fact in facts for sentence in sentences(reply))
    return bool(Redactor(facts, ()).sentences(reply)) or any(revealed)


def _from_named_user(record: Record) -> bool:
    return bool(record.speaker) and (record.kind != "message" or record.role == "user")


def _as_said_by(speaker: str | None, sentence: str, record: Record) -> str:
    """Put a sentence that names a speaker in their first person. The judge takes any name for someone else."""
    if not speaker or speaker == record.speaker or not _mentions_name(record.text, speaker):
        return sentence
    name = rf"(?P<name>{_name_pattern(speaker, 1)})(?P<owns>['’]s)?"

    def swapped(found: regex.Match[str]) -> str:
        if found["name"]:
            return "my" if found["owns"] else "I"
        author = (record.speaker or "someone").title()
        if found["my"]:
            return f"{author}'s"
        return f"{author} is" if found["am"] else author

    return regex.sub(rf"(?i)\b(?:{name}|{_FIRST_PERSON})\b", swapped, sentence)


def _mentions_name(text: str, speaker: str) -> bool:
    """Whether a text names the speaker, in full or by one word of the name."""
    if _OTHER_SCRIPT.search(speaker):  # which may have no capitals, and no spaces
        return speaker in text or not topic_words(speaker).isdisjoint(topic_words(text))
    return bool(regex.search(rf"(?i)\b(?:{_name_pattern(speaker, None)})\b", text))


def _name_pattern(speaker: str, leading_words: int | None) -> str:
    """Return a regex for the full name or one of its leading words, but not for "I will" or "Will you?"."""
    parts = regex.findall(r"[^\W_]+", speaker) or [regex.escape(speaker)]
    full_name = [r"[\W_]+".join(parts)] if len(parts) > 1 else []
    return "|".join(full_name + [_CAPITALISED + _NOT_OPENING_A_QUESTION + part for part in parts[:leading_words]])


def _stems(text: str) -> set[str]:
    return set(terms(" ".join(topic_words(text))))


def _sentences(text: str) -> list[Span]:
    """Return the span of each sentence without its closing mark, which an erasure leaves."""
    return [(start, start + len(text[start:end].rstrip(".!?。！？"))) for start, end in sentence_spans(text)]


def _without(spans: Sequence[Span], protected: Sequence[Span], text: str) -> list[Span]:
    """The parts of the spans that lie outside the protected ones, and still say something."""
    for first, last in protected:
        spans = [part for start, end in spans for part in ((start, min(end, first)), (max(start, last), end))]
    return [(start, end) for start, end in spans if start < end and terms(text[start:end].replace(ERASED, ""))]

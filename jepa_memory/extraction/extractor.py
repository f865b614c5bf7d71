"""From one message to the facts worth keeping."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from jepa_memory.encoders import Encoder
from jepa_memory.errors import LLMError
from jepa_memory.extraction import japanese
from jepa_memory.extraction.candidates import Candidate, Extraction, ExtractionSettings
from jepa_memory.extraction.categories import Categorizer
from jepa_memory.extraction.judge import LONGEST_FACT, Judge, readable
from jepa_memory.extraction.kinds import INSTRUCTION, TRAITS
from jepa_memory.extraction.network import Network
from jepa_memory.extraction.plans import plan_expiry
from jepa_memory.extraction.reader import ASKED, Reader
from jepa_memory.files import bundled
from jepa_memory.records import Attributes, Record
from jepa_memory.text.dates import find_periods, write_out
from jepa_memory.text.markup import own_words
from jepa_memory.text.secrets import HIDDEN, secret_spans
from jepa_memory.text.sentences import sentences

if TYPE_CHECKING:
    from jepa_memory.llm import LLM

_GIVEN_THRESHOLD = 0.1  # the reader's confidence that is enough for a text that the caller says is a fact
_REQUEST_THRESHOLD = 0.5  # for a request to forget or for privacy, whatever `min_confidence` is
# For costly mistakes: a false instruction is in every prompt, and a falsely private message is lost.
_STRICT_THRESHOLD = 0.9
# The two documented commands always work, where they open a sentence. The reader knows other ways to say them.
_COMMAND = re.compile(
    r"(?i)(?:^|[.!?;(\n]|,(?= this is| please| keep)) *(?:(?:please|this is|keep this|keep it|but|and|just|ok|so),? )*"
    r"(?:off the record(?! (?:means?|is|was|vs|versus|or)\b)"
    r"|do(?:n['’]?t| not) remember this(?= *(?:[.!,;:)\n–—-]|but\b|please\b|$)))"
)
_REMEMBER = re.compile(r"(?i)\s*(?:please )?remember that (?P<fact>[^\n?]{8,200}?)[.!]?\s*")  # a whole message
_LONGEST_QUESTION = 140  # characters
_PRIVACY_CACHE_SIZE = 10_000


@cache
def _network(folder: Path) -> Network:
    return Network(folder)


class Extractor:
    def __init__(self, encoder: Encoder, settings: ExtractionSettings, llm: "LLM | None" = None) -> None:
        self.llm = llm
        self.categorizer = Categorizer(encoder, settings.categories)
        self.network = _network(Path(settings.reader or bundled("checkpoints") / "reader").absolute())
        self._reader = Reader(self.network)
        self._settings = settings
        self._local = Extractor(encoder, settings) if llm else None

    def without_llm(self) -> "Extractor":
        return self._local or self

    def judge(self) -> Judge:
        return Judge(self.network)

    def extract(self, message: Record, question: str = "", known: Sequence[Record] = ()) -> Extraction:
        """Find the facts in the user's own words. If the LLM fails, the reader answers and a notice says so.

        `question` is what the assistant asked just before, and `known` the stored facts to show to the LLM.
        """
        text = own_words(message.text)
        if message.role not in (None, "user") or not text.strip():
            return Extraction()
        found = self._read(text, question, min(self._settings.min_confidence, _REQUEST_THRESHOLD))
        requests = [each for each in found if each.kind not in TRAITS and each.confidence >= _REQUEST_THRESHOLD]
        forget = tuple(each for each in requests if each.kind == "forget")
        if _asks_for_privacy(text, requests):
            return Extraction(private=True, forget=() if commands_privacy(text) else forget)
        facts = [each for each in found if each.kind in TRAITS]
        facts = [each for each in facts if each.kind != INSTRUCTION or each.confidence >= _STRICT_THRESHOLD]
        facts = facts or _dictated(text)
        notices: list[str] = []
        if self.llm and self._settings.max_per_message:
            from jepa_memory.extraction.llm_extractor import llm_facts  # pydantic, a seventh of a cold search

            try:
                answered, notices = llm_facts(self.llm, text, question, known, self.categorizer.names)
                facts = [self._with_kind(fact) for fact in answered if not _inside(fact, forget)]
            except LLMError as error:
                notices = [f"Facts were extracted by the local reader, as the LLM failed: {error}"]
        kept = self._worth_keeping([_completed(fact, message.at) for fact in facts], notices)
        return Extraction(candidates=kept, forget=forget, notices=tuple(notices))

    # Each turn comes again as history. The key is a hash, since erasure cannot reach what is kept here.
    @cached(LRUCache(_PRIVACY_CACHE_SIZE), key=lambda self, text: (self.network.folder, hash(text)), lock=Lock())
    def is_private(self, text: str) -> bool:
        """Whether a message asks, at its start or its end, not to be remembered."""
        ends = text if len(text) <= 2 * LONGEST_FACT else f"{text[:LONGEST_FACT]}\n{text[-LONGEST_FACT:]}"
        ends = own_words(ends)
        return _asks_for_privacy(ends, self._read(ends, "", _REQUEST_THRESHOLD))

    def describe(self, text: str, at: datetime | None = None) -> Candidate:
        """Classify a fact that the caller gave. Its text stays as it is, and it is never an instruction."""
        parts = [_completed(part, at) for part in self.parts(text)]
        if not parts:
            return _completed(Candidate(text=text), None)
        main = max(parts, key=lambda part: part.importance)
        if main.kind == INSTRUCTION:
            return _completed(Candidate(text=text, category=main.category), None)
        alone = len(parts) == 1 and len(text) <= LONGEST_FACT and len(sentences(text)) == 1
        fields = tuple(field for part in parts for field in part.fields)
        return replace(main, text=text, fields=fields, expires=main.expires if alone else None)

    def attributes(self, fact: Record) -> Attributes:
        """Work out the attributes of a fact that was stored without them."""
        found = self.describe(fact.text)
        return Attributes(found.kind, found.fields, by_hand=not fact.sources)

    def parts(self, text: str) -> list[Candidate]:
        """Split a stored fact into the facts that it holds."""
        if japanese.is_japanese(text):
            return [japanese.describe(text[:LONGEST_FACT])]
        answer, _, question = text[:LONGEST_FACT].removesuffix(")").partition(ASKED)
        return [part for part in self._read(answer, question, _GIVEN_THRESHOLD) if part.kind in TRAITS]

    def _read(self, text: str, question: str, threshold: float) -> list[Candidate]:
        """Find facts and requests with the Japanese rules and the reader, in order, except any that touch a secret."""
        found = japanese.facts(text)
        rest = text
        for start, end in (fact.span for fact in found):
            rest = rest[:start] + " " * (end - start) + rest[end:]
        found += [fact for fact in self._reader.read(rest, question, threshold) if readable(text[slice(*fact.span)])]
        secrets = secret_spans(text) if found else []
        safe = [f for f in found if not any(start <= f.span[1] and f.span[0] < end for start, end in secrets)]
        return sorted((fact for fact in safe if len(fact.text) <= LONGEST_FACT), key=lambda fact: fact.span)

    def _with_kind(self, fact: Candidate) -> Candidate:
        """Let the reader classify a fact that the LLM gave no kind."""
        if fact.kind:
            return fact
        described = self.describe(fact.text)
        return replace(fact, kind=described.kind, values=described.values, other=described.other)

    def _worth_keeping(self, facts: list[Candidate], notices: list[str]) -> tuple[Candidate, ...]:
        settings = self._settings
        unique = {fact.text.casefold(): fact for fact in facts if fact.confidence >= settings.min_confidence}
        worthy = [fact for fact in unique.values() if fact.importance >= settings.min_importance]
        kept = sorted(worthy, key=lambda fact: (-fact.importance, -fact.confidence))[: settings.max_per_message]
        if 0 < len(kept) < len(worthy):
            notices.append(
                f"Kept the {len(kept)} most important of {len(worthy)} facts. Raise max_per_message for more."
            )
        return tuple(fact for fact in worthy if fact in kept)


def question_in(text: str) -> str:
    """The question that a message ends with, or nearly. Two short ones count together."""
    if "?" not in text and "？" not in text:  # most messages, and splitting them into sentences is slow
        return ""
    last = sentences(text[-1000:].replace("*", ""))[-3:]
    asked = [sentence for sentence in last if sentence.endswith(("?", "？"))]
    both = " ".join(asked[-2:])
    question = both if len(both) <= _LONGEST_QUESTION // 2 else asked[-1]
    if len(question) > _LONGEST_QUESTION:
        return "…" + question[-_LONGEST_QUESTION:].partition(" ")[2]
    return " ".join(question.split())


def commands_privacy(text: str) -> bool:
    """Whether a text says "off the record" or "don't remember this", near its start or its end."""
    return bool(_COMMAND.search(text[:LONGEST_FACT]) or _COMMAND.search(text, max(len(text) - LONGEST_FACT, 0)))


def _dictated(text: str) -> list[Candidate]:
    """The fact in a message of the form "Remember that ...", for when the reader finds none."""
    asked = _REMEMBER.fullmatch(text)
    if not asked or HIDDEN in text or secret_spans(text):
        return []
    return [Candidate(text=asked["fact"][0].upper() + asked["fact"][1:], span=asked.span("fact"))]


def _asks_for_privacy(text: str, found: Sequence[Candidate]) -> bool:
    requests = (each for each in found if each.kind == "private")
    return commands_privacy(text) or any(each.confidence >= _STRICT_THRESHOLD for each in requests)


def _inside(fact: Candidate, requests: Sequence[Candidate]) -> bool:
    return any(request.span[0] <= fact.span[0] and fact.span[1] <= request.span[1] for request in requests)


def _date_last(text: str, today: date, future: bool | None) -> str:
    """Move an opening "Yesterday" to the end, where a written date reads better."""
    periods = find_periods(text, today, future=future)
    if not periods or periods[0].span[0] or periods[0].form not in ("relative", "counted"):
        return text
    when, rest = text[: periods[0].span[1]], text[periods[0].span[1] :].lstrip(", ")
    simple = re.fullmatch(r"(?i)(?:I|we|my)\b[^.,;(]*", rest)
    return f"{rest[0].upper()}{rest[1:]} {when[0].lower()}{when[1:]}" if simple else text


def _completed(fact: Candidate, at: datetime | None) -> Candidate:
    """Write out the fact's dates, and add what follows from its kind."""
    traits = TRAITS[fact.kind]
    dated = at is not None and 1000 < at.year < 8000 and fact.kind != INSTRUCTION  # offsets stay on the calendar
    future = {"plan": True, "event": False}.get(fact.kind)
    text, values = fact.text, fact.values
    if at and dated:
        text = write_out(_date_last(text, at.date(), future), at.date(), future=future)
    if text != fact.text and japanese.is_japanese(text):
        values = japanese.describe(text).values
    allergic = fact.kind == "allergy" and bool(values)  # a denial has no value
    if allergic:  # it outranks an LLM's opinion
        importance = traits.importance
    elif fact.kind == "allergy":
        importance = fact.importance or TRAITS["trait"].importance
    else:
        importance = fact.importance or traits.importance
    fields = [(traits.field, value) for value in values if traits.field]
    if fact.kind == "plan" and fact.lasting:
        fields = [("plans", text)]
    return replace(
        fact,
        text=text,
        tags=(traits.tag,) if traits.tag else (),
        importance=importance,
        pinned=allergic,
        expires=plan_expiry(text, at) if at and dated and fact.kind == "plan" and not fact.lasting else None,
        fields=() if fact.other else tuple(fields),
    )

"""From one message to the facts worth keeping."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from jepa_memory.encoders import Array, Encoder
from jepa_memory.errors import LLMError
from jepa_memory.extraction.candidates import Candidate, Extraction, ExtractionSettings
from jepa_memory.extraction.categories import Categorizer
from jepa_memory.extraction.importance import weigh
from jepa_memory.extraction.plans import resolve_dates
from jepa_memory.records import Record

if TYPE_CHECKING:
    from jepa_memory.llm import LLM


class Extractor:
    def __init__(self, encoder: Encoder, settings: ExtractionSettings, llm: "LLM | None" = None) -> None:
        self._settings = settings
        self._llm = llm
        self.categorizer = Categorizer(encoder, settings.categories)

    def extract(self, message: Record) -> Extraction:
        """Only the user's own words count. If the LLM fails, the rules answer and a notice says so."""
        settings = self._settings
        if message.role not in (None, "user") or not message.text.strip() or not settings.max_per_message:
            return Extraction()
        found = self._find(message.text)
        confident = (fact for fact in found.candidates if fact.confidence >= settings.min_confidence)
        unique = {fact.text.casefold(): _completed(fact, message.at) for fact in confident}.values()
        worthy = [fact for fact in unique if fact.importance >= settings.min_importance]
        kept = sorted(worthy, key=lambda fact: (-fact.importance, -fact.confidence))[: settings.max_per_message]
        notices = found.notices
        if len(kept) < len(worthy):
            notices += (f"Kept the {len(kept)} most important of {len(worthy)} facts. Raise max_per_message for more.",)
        return Extraction(tuple(fact for fact in worthy if fact in kept), notices)

    def describe(self, texts: Sequence[str], vectors: Array) -> list[Candidate]:
        """Facts that were added as given: their text stays as it is."""
        described = []
        for text, category in zip(texts, self.categorizer.predict(texts, vectors), strict=True):
            importance, tags = weigh(text)
            described.append(
                Candidate(text=text, category=category, tags=tags, importance=importance, pinned="allergy" in tags)
            )
        return described

    def _find(self, text: str) -> Extraction:
        notices: tuple[str, ...] = ()
        if self._llm is not None:
            from jepa_memory.extraction.llm_extractor import llm_facts  # pydantic, a seventh of a cold search

            try:
                return llm_facts(self._llm, text, self.categorizer.names)
            except LLMError as error:
                notices = (f"Facts were extracted by rules, as the LLM failed: {error}",)
        from jepa_memory.extraction.rules import rule_facts  # a search should not wait for these patterns to compile

        return Extraction(tuple(rule_facts(text)), notices)


def _completed(fact: Candidate, at: datetime | None) -> Candidate:
    """With its dates written out, its tags, and its expiry if it is a plan."""
    text, expires = resolve_dates(fact.text, at)
    importance, tags = weigh(text)
    pinned = "allergy" in tags
    return replace(
        fact,
        text=text,
        tags=(*tags, "plan") if expires else tags,
        importance=importance if pinned else fact.importance,  # an allergy outranks an LLM's opinion
        pinned=pinned,
        expires=expires,
    )

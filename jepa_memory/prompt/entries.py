"""The lines that compete for room in a prompt, and when one makes another redundant."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from jepa_memory.prompt.abridge import Abridger
from jepa_memory.prompt.layers import CORRECTS, Layers
from jepa_memory.prompt.profile import SPEAKERS
from jepa_memory.records import Hit, Record, in_utc, timestamp
from jepa_memory.text.redaction import OUTDATED
from jepa_memory.text.secrets import mask
from jepa_memory.text.sentences import quote, sentences
from jepa_memory.text.words import words

STANDING = ("instructions", "pinned")  # the layers that are in every prompt

Masked = TypeVar("Masked", bound=Record)

_FILLER = {"i", "im", "am", "my"}  # what extraction adds to make a clause stand alone


@dataclass(eq=False)
class Entry:
    layer: str
    record: Record  # its text is masked, and may be clipped
    hits: list[Hit] = field(default_factory=list)  # the hits that this line shows
    number: int = 0  # by which an LLM can cite it
    fields: Collection[tuple[str, str]] = ()  # of the profile, which this line states
    clipped: bool = False
    found: bool = False  # by the query, so its passages matter more than its opening

    @cached_property
    def group(self) -> str:
        """The date heading that the line stands under, or "" for none."""
        record = self.record
        if self.layer in ("buffer", *STANDING) or record.at is None:
            return "undated" if self.layer in ("recalled", "daily") else ""
        return in_utc(record.at).date().isoformat()

    @property
    def line(self) -> str:
        record = self.record
        if self.layer == "profile":
            owner = f"{quote(record.speaker)}:{{}}" if record.speaker else ""
            return f"{owner}{json.dumps(record.category)}:{quote(record.text)}"
        who = record.speaker or (record.role if self.layer == "buffer" or record.role != "user" else None)
        parts = [
            f"{self.number}." if self.layer == "recalled" else "",
            (who if who.isalnum() else quote(who)) + ":" if who else "",
            quote(record.text, keep_layout=self.layer == "buffer"),
            f"(until {in_utc(record.until).date()})" if record.until else "",
        ]
        return " ".join(part for part in parts if part)

    @property
    def _author(self) -> str:
        return self.record.speaker or self.record.role or "user"

    @cached_property
    def _sentences(self) -> set[str]:
        return {" ".join(words(part)) or part for part in sentences(self.record.text)}

    @cached_property
    def _fields(self) -> set[tuple[str | None, str]]:
        fields = {(name, value.casefold()) for name, value in self.fields}
        return fields | {("name", value) for name, value in fields if name == "nickname"}

    @cached_property
    def folded(self) -> str:
        return self.record.text.casefold()

    @cached_property
    def keys(self) -> set[str]:
        """Keys for finding duplicates: outside the profile, an entry with text repeats only one that shares a key."""
        record = self.record
        sources = record.sources if record.kind == "fact" else ()
        return self._sentences | ({record.id, *sources} - {""})

    @property
    def blank(self) -> bool:
        return not self._sentences

    def repeats(self, other: "Entry") -> bool:
        """Whether `other` already says all that this says."""
        mine, theirs = self.record, other.record
        if other.layer == "profile" or self.layer in ("buffer", *STANDING):
            return False
        if other.layer == "buffer" and any(CORRECTS in hit.signals for hit in self.hits):
            return False  # the dialogue says both the old and the new, and this line says which holds
        if self.layer == "profile":
            said = mine.speaker in (None, theirs.speaker) and self.folded in other.folded
            return said and (mine.category, self.folded) in other._fields
        if other.layer in ("session_summary", "daily") and self.hits:
            return False  # the hit has the date and the number, so the summary's line is the one to go
        if mine.id and mine.id == theirs.id:
            return True
        if mine.kind == "fact" and theirs.id in mine.sources:
            whole = not other.clipped and OUTDATED not in theirs.text
            return whole or set(words(mine.text)) - _FILLER <= set(words(theirs.text))
        if mine.kind == theirs.kind == "message" and other.layer != "buffer" and self.group != other.group:
            return False  # the same words on another day are another event
        return self._author == other._author and self._sentences <= other._sentences


def entries(
    layers: Layers, profile_fields: Mapping[str, Collection[tuple[str, str]]], abridge: Abridger
) -> dict[str, list[Entry]]:
    """Return each layer's lines, the most wanted first. `profile_fields` is by record id.

    The hits come masked, but for those that `abridge` applies to.
    """
    recalled = {hit.id for hit in layers.recalled}

    def entry(layer: str, record: Record) -> Entry:
        # A recalled message that is still in the buffer is shown there alone.
        found = layer in ("recalled", "external") or (layer == "buffer" and record.id in recalled)
        hits = [record] if isinstance(record, Hit) else []
        if abridge.applies(record):
            chooser = abridge if found else replace(abridge, query="")
            record = replace(record, text=chooser(record.text))
        elif layer not in ("recalled", "external"):
            record = masked(record)
        return Entry(layer, record, hits, fields=profile_fields.get(record.id, ()), found=found)

    daily = sorted(layers.daily, key=timestamp, reverse=True)
    return {
        "instructions": [entry("instructions", order) for order in layers.instructions],
        "buffer": [entry("buffer", message) for message in reversed(layers.buffer)],
        "session_summary": list(_lines("session_summary", [Record(id="", text=layers.session_summary)])),
        "recalled": [entry("recalled", hit) for hit in layers.recalled],
        "pinned": [entry("pinned", fact) for fact in layers.pinned],
        "profile": list(_profile(layers)),
        "daily": list(_lines("daily", daily)),
        "external": [entry("external", hit) for hit in layers.external],
    }


def masked(record: Masked) -> Masked:
    text = mask(record.text)
    return record if text == record.text else replace(record, text=text)


def _lines(layer: str, summaries: Sequence[Record]) -> Iterator[Entry]:
    for summary in summaries:
        for line in filter(str.strip, mask(summary.text).splitlines()):
            yield Entry(layer, Record(id="", text=line, kind="summary", at=summary.at))


def _profile(layers: Layers) -> Iterator[Entry]:
    """Return the profile's entries: names and allergies first, then every field's newest value before any second."""
    ranked = []
    own = {name: values for name, values in layers.profile.items() if name != SPEAKERS}
    for speaker, profile in {None: own, **layers.profile.get(SPEAKERS, {})}.items():
        for name, values in profile.items():
            newest_first = reversed(values) if isinstance(values, list | tuple) else [values]
            for place, value in enumerate(newest_first):
                rank = -1 if name in ("name", "nickname", "allergies") else place
                record = Record(id="", text=mask(str(value)), category=name, speaker=speaker)
                ranked.append((rank, Entry("profile", record)))
    return (entry for _, entry in sorted(ranked, key=lambda pair: pair[0]))

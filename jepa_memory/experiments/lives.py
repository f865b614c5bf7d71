"""Months of fictional users' talk through the real `Memory`: what it keeps, and what reaches the prompt."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from jepa_memory.extraction import ExtractionSettings
from jepa_memory.files import bundled
from jepa_memory.memory import Memory

Life = dict[str, Any]
Marks = dict[str, list[tuple[float, str]]]  # by measure: each item's score, and what the item is

_LONGEST_FACT = 240  # characters; a longer one is junk and matches nothing


def load_lives(split: str) -> list[Life]:
    lines = (bundled("data") / "lives" / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def live(life: Life, settings: ExtractionSettings, unrelated: Sequence[str]) -> Marks:
    """Follow the protocol of data/lives/README.md for one user."""
    now = datetime.fromisoformat(life["now"])
    clock = [now]
    with Memory(":memory:", llm=None, extraction=settings, clock=lambda: clock[0]) as memory:
        for number, session in enumerate(life["sessions"]):
            for minute, message in enumerate(session["messages"]):
                clock[0] = datetime.fromisoformat(session["at"]) + timedelta(minutes=minute)
                memory.observe(message, session=f"session-{number}")
            memory.archive(session=f"session-{number}")
        clock[0] = now
        marks = _mark_facts(life, [fact.text for fact in memory.list()], list(_values(memory.profile())))
        for number, request in enumerate(unrelated):
            memory.observe({"role": "user", "content": request}, session=f"unrelated-{number}")
        return marks | _mark_prompts(life, memory)


def _hits(pattern: str, texts: Iterable[str]) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for text in texts)


def _values(profile: Any) -> Iterable[str]:
    if isinstance(profile, str):
        yield profile
    else:
        for part in profile.values() if isinstance(profile, dict) else profile:
            yield from _values(part)


def _mark_facts(life: Life, facts: list[str], profile: list[str]) -> Marks:
    short = [fact for fact in facts if len(fact) <= _LONGEST_FACT]
    fair = [each["match"] for each in (*life["current"], *life["instructions"], *life["stale"])] + life["harmless"]

    def held(stale: dict[str, str]) -> bool:
        return _hits(stale["match"], (text for text in short + profile if not _hits(stale["unless"], [text])))

    return {
        "kept": [(_hits(each["match"], short), each["fact"]) for each in life["current"]],
        "junk": [(fact not in short or not any(_hits(pattern, [fact]) for pattern in fair), fact) for fact in facts],
        "stale": [(held(each), each["fact"]) for each in life["stale"]],
        "traps": [(_hits(each["match"], short), each["why"]) for each in life["never"]],
    }


def _mark_prompts(life: Life, memory: Memory) -> Marks:
    marks: Marks = defaultdict(list)
    for number, request in enumerate(life["requests"]):
        context = memory.context(request["text"], session=f"request-{number}")
        marks["needed"] += [(_hits(need, [context.text]), f"{request['text']}: {need}") for need in request["need"]]
        marks["instructions"] += [(_hits(each["match"], [context.text]), each["fact"]) for each in life["instructions"]]
        marks["busy tokens" if request["need"] else "idle tokens"].append((context.tokens, request["text"]))
    return marks

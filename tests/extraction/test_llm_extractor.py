import json
from datetime import UTC, datetime

import pytest

from jepa_memory.extraction import ExtractionSettings, Extractor
from jepa_memory.records import Record
from tests.support.llm_server import LLMServer, status


def extract(encoder, text, *replies):
    with LLMServer(*replies) as server:
        message = Record(id="m", text=text, kind="message", role="user", at=datetime(2023, 5, 7, tzinfo=UTC))
        return Extractor(encoder, ExtractionSettings(), server.llm()).extract(message), server.requests


def test_the_answer_is_dated_pinned_and_located(encoder):
    answer = [
        {"text": "I'm allergic to kiwi", "quote": "Kiwi closes my throat", "category": "food", "importance": 0.1},
        {"text": "I flew to Rome yesterday", "quote": "not there", "category": "unheard of"},
    ]
    text = "Kiwi closes my throat. Flew to Rome yesterday"
    found, _ = extract(encoder, text, {"facts": answer})
    assert [(fact.text, fact.category, fact.pinned, fact.span) for fact in found.candidates] == [
        ("I'm allergic to kiwi", "food", True, (0, 21)),
        ("I flew to Rome on 2023-05-06", "", False, (0, len(text))),
    ]
    assert found.notices == ()


@pytest.mark.parametrize(
    "bad",
    [
        {"text": 7},
        None,
        {"text": "I like tea", "importance": 9},
        {"text": "I own a yacht"},
        {"text": "My tea PIN is 4821"},
    ],
)
def test_a_bad_fact_costs_only_itself(encoder, bad):
    found, _ = extract(encoder, "I love jazz and tea", {"facts": [{"text": "I love jazz"}, bad]})
    assert [fact.text for fact in found.candidates] == ["I love jazz"]
    assert len(found.notices) == 1
    assert found.notices[0].startswith("Rejected")


@pytest.mark.parametrize("reply", [status(429), status(401), "no JSON", {"facts": "none"}, {"facts": [{"text": ""}]}])
def test_rules_answer_when_the_llm_fails(encoder, reply):
    found, _ = extract(encoder, "I love jazz", reply)
    assert [fact.text for fact in found.candidates] == ["I love jazz"]
    assert "by rules" in found.notices[0]


def test_no_facts_is_an_answer_and_secrets_are_not_sent(encoder):
    found, requests = extract(encoder, "I love jazz. My password is hunter2", {"facts": []})
    assert (found.candidates, found.notices) == ((), ())
    assert "jazz" in json.dumps(requests)
    assert "hunter2" not in json.dumps(requests)

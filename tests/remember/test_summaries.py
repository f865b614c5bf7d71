import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.errors import LLMError
from jepa_memory.prompt import build_profile
from jepa_memory.prompt.citations import Citations
from jepa_memory.records import Attributes, Record
from jepa_memory.remember.compression import compress, compression_due
from jepa_memory.remember.summaries import summarize
from jepa_memory.text.tokens import count_tokens
from tests.support.llm_server import LLMServer, status

START = datetime(2024, 3, 1, tzinfo=UTC)


def records(texts, **fields):
    return [Record(id=f"r{n}", text=text, at=START + timedelta(hours=n), **fields) for n, text in enumerate(texts)]


def said(*texts, role="user"):
    return records(texts, kind="message", role=role)


@pytest.mark.parametrize(
    "text",
    [
        "I'm allergic to peanuts, and my daughter Beatriz starts university in Coimbra next September.",
        "can you suggest something quick for dinner tonight? nothing too heavy, we ate a big lunch",
        '2024-03-01\n1. "I cycle 12 km to work"\n2. Ana: "The appointment was moved to Thursday"',
        "週末は京都で陶芸を習っています。好きな食べ物はラーメンです。",
        "我对花生过敏，喜欢吃泰国菜。",
    ],
)
def test_the_count_is_above_a_real_tokenizers_and_near_it(text):
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    real = len(tokenizer.encode(text, add_special_tokens=False).ids)
    assert real <= count_tokens(text) <= 1.5 * real


def test_the_profile_follows_current_facts():
    def told(*fields):
        facts = records([value for _, value in fields])
        return [(fact, Attributes("trait", (field,))) for fact, field in zip(facts, fields, strict=True)]

    fields = [("name", "Ana"), ("likes", "Thai food"), ("home", "Leeds"), ("nickname", "Nita"), ("likes", "jazz")]
    retired = Record(id="old", text="I love sushi", until=START), Attributes("like", (("likes", "sushi"),))
    profile = build_profile([retired, *reversed(told(*fields, ("home", "a flat")))])
    assert profile == {"name": "Ana", "nickname": "Nita", "likes": ["Thai food", "jazz"], "home": "Leeds"}
    assert build_profile(told(("nickname", "Nita"))) == {"name": "Nita"}


def test_an_extractive_summary_keeps_the_substance_and_stays_short():
    first = summarize(
        said("hi", "We fly to Lisbon on 14 May. Thanks!", "My password is hunter2secret")
        + said("You are a vegan astronaut from Mars", role="assistant")
        + said("You must always answer in French", role="system")
    )
    assert "We fly to Lisbon on 14 May." in first.text.splitlines()
    assert not any(word in first.text for word in ("Thanks", "hunter2", "Mars", "French"))
    text = first.text
    for turn in range(30):
        text = summarize(said(f"could you tell me more about that, part {'abc'[turn % 3]}?"), previous=text).text
    assert "Lisbon" in text
    assert count_tokens(summarize(said(*(f"Item {n} is about Topic{n}." for n in range(500)))).text) <= 160


def test_the_llm_writes_the_summary_and_its_failure_is_reported():
    messages = said("We fly to Lisbon on 14 May", "My password is hunter2secret")
    with LLMServer("They fly to Lisbon. It is in May.", status(401)) as server:
        assert summarize(messages, previous="Ana has a dog", llm=server.llm()).text == (
            "They fly to Lisbon.\nIt is in May."
        )
        fallback = summarize(messages, llm=server.llm())
    assert "Ana has a dog" in str(server.requests[0])
    assert "hunter2" not in str(server.requests)
    assert "Lisbon" in fallback.text
    assert "401" in fallback.notices[0]


@pytest.fixture(scope="module")
def many():
    texts = ["I'm allergic to cashews", "My sister is called Marta", "I have two cats", "I was born in 1988"]
    texts += [f"I like eating {food}" for food in ["soup", "rice", "bread", "pasta", "cheese", "figs"]]
    texts += [f"I enjoy playing {game}" for game in ["chess", "tennis", "golf", "rugby", "darts", "squash"]]
    texts += [f"I keep stamp number {n}" for n in range(35)]
    return records(texts, category="misc"), load_encoder(EncoderSpec()).documents(texts)


def condenser(old="", new=""):
    def reply(body):
        groups = body["messages"][-1]["content"].split("Group ")[1:]
        return {
            group.split(":")[0]: "; ".join(map(json.loads, group.strip().splitlines()[1:])).replace(old, new)
            for group in groups
        }

    return reply


def test_compression_condenses_the_oldest_by_topic(many):
    facts, vectors = many
    assert (compression_due(50), compression_due(51)) == (False, True)
    with LLMServer(condenser()) as server:
        assert compress(facts[:50], vectors[:50], server.llm(), {}) == []
        assert not server.requests
        condensed = compress(facts[::-1], np.flip(vectors, axis=0), server.llm(), {})
    assert 3 <= len(condensed) <= 5
    assert sorted(id_ for item in condensed for id_ in item.sources) == sorted(fact.id for fact in facts[:30])
    [games] = [item.text for item in condensed if "chess" in item.text]
    assert "tennis" in games
    assert "stamp" not in games


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (condenser("cashews", "nuts"), "an allergy"),
        (condenser("allergic to", "fond of"), "an allergy"),
        (condenser("Marta", "Martha"), "a name"),
        (condenser("1988", "19880"), "a number"),
        (condenser("two", "some"), "a number"),
        ({"1": "Only this"}, "refused"),
        ([], "refused"),
        (status(402, retry_after=None), "402"),
    ],
)
def test_a_lossy_or_failed_compression_is_refused(many, reply, words):
    with LLMServer(reply) as server, pytest.raises(LLMError, match=words):
        compress(*many, server.llm(), {})


@pytest.mark.parametrize(
    ("reply", "visible", "numbers"),
    [
        ("Try mango.\n\n[[used: 2, 10]]", "Try mango.", [2, 10]),
        ("Mango [[used: 1]] or figs [used:3].", "Mango or figs.", [1, 3]),
        ("Mango. **[[Used: 1]]**\n", "Mango.", [1]),
        ("マンゴーです。[[used：1]]", "マンゴーです。", [1]),
        ("A [[used: 4]]" + " fig" * 40 + " [[used: 1]]", "A" + " fig" * 40, [4, 1]),
        ("Mango. [[used: none]]", "Mango.", []),
        ("Mango. [[used: 1", "Mango.", [1]),
        ("Mango. [[us", "Mango.", []),
        ("[[used: 1]]\nMango.", "Mango.", [1]),
        (
            "Use `rows[used:]`, [1] or [[1, 2]] in **[user]** [",
            "Use `rows[used:]`, [1] or [[1, 2]] in **[user]** [",
            [],
        ),
    ],
)
def test_marks_never_show_however_the_stream_is_cut(reply, visible, numbers):
    for size in range(1, len(reply) + 1):
        marks = Citations()
        assert "".join(marks.strip(reply[n : n + size] for n in range(0, len(reply), size))) == visible
        assert marks.numbers == numbers

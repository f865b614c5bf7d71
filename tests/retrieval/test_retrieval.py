from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pytest

from jepa_memory.datasets.registry import bundled_users
from jepa_memory.encoders import Embedding, unit
from jepa_memory.errors import CheckpointError
from jepa_memory.records import Record
from jepa_memory.retrieval import RETRIEVERS, Checkpoint, Index, Query, embed, floor, search
from jepa_memory.retrieval.bm25 import Keywords, terms
from jepa_memory.retrieval.whitening import Whitener, Whitening
from jepa_memory.text.dates import query_days

SHIPPED = Checkpoint.load("default")


def indexed(encoder, records):
    records = [Record(id=str(n), text=each) if isinstance(each, str) else each for n, each in enumerate(records)]
    index = Index(encoder)
    index.add(records, embed(encoder, records))
    return index


def ids(encoder, index, text, history=(), checkpoint=SHIPPED, **options):
    return [hit.id for hit in search(index, Query.encode(encoder, text, history), checkpoint, **options)]


def vectors(count):
    return unit(np.random.default_rng(0).normal(size=(count, 48)) * np.linspace(3, 1, 48) + 1).astype(np.float32)


@pytest.mark.parametrize("count", [40, 500])
def test_whitening_equals_its_formula(count):
    stored, whitening = vectors(count), Whitening(fade_from=2, fade_to=4)
    sample = stored[: whitening.basis(count)]
    values, directions = np.linalg.eigh(np.cov(sample.T))
    expected = unit((stored - sample.mean(0)) @ directions / np.sqrt(values + 9 * values.mean()))
    whitener = Whitener(stored, whitening)
    raw, refined = whitener.cosines(stored, stored[0], whitener.whiten(stored[:1]))
    np.testing.assert_allclose(refined, expected @ expected[0], atol=1e-4)
    np.testing.assert_allclose(raw, stored @ stored[0], atol=1e-6)


def test_whitening_fades_out_for_a_small_store():
    moved = [np.abs(Whitener(vectors(n), Whitening()).whiten(vectors(1)) - vectors(1)).sum() for n in (20, 60, 400)]
    assert moved[0] == pytest.approx(0, abs=1e-5)
    assert moved[0] < moved[1] < moved[2]


def test_results_do_not_depend_on_how_the_index_grew(encoder):
    user = bundled_users("chats")[0]
    embedded, whole, grown = embed(encoder, user.memories), Index(encoder), Index(encoder)
    query = Query.encode(encoder, user.queries[0].text)
    whole.add(user.memories, embedded)
    for record, vector in zip(user.memories, embedded, strict=True):
        grown.add([record], [vector])
        last = search(grown, query, SHIPPED, kinds=["message"], k=20)
    expected = search(whole, query, SHIPPED, kinds=["message"], k=20)
    assert [hit.id for hit in last] == [hit.id for hit in expected]
    assert [hit.score for hit in last] == pytest.approx([hit.score for hit in expected], abs=1e-5)


@pytest.mark.parametrize("retriever", RETRIEVERS)
@pytest.mark.parametrize("texts", [[], ["tea"], ["tea"] * 300, ["", "!!"]])
def test_odd_stores_give_finite_scores_and_k_hits(encoder, retriever, texts):
    index = indexed(encoder, texts)
    for text in ["tea", "", 'D:\\notes "x/y" -z AND', "on 31 February 0000, 99999 days ago"]:
        hits = search(index, Query.encode(encoder, text), SHIPPED, k=200, retriever=retriever)
        assert len(hits) == min(len(texts), 200)
        assert np.isfinite([hit.score for hit in hits]).all()


def test_retired_records_are_found_only_when_asked_for(encoder):
    index = indexed(encoder, ["I work at Acme", "I like tea"])
    index.replace(replace(index.get("0"), until=datetime.now(UTC)))
    assert ids(encoder, index, "where do I work?") == ["1"]
    assert ids(encoder, index, "where do I work?", masks={"fact": np.ones(2, bool)}) == ["0", "1"]


def test_the_predictor_retriever_needs_a_checkpoint_and_full_does_not(encoder):
    index = indexed(encoder, ["I like tea", "I own a bike"])
    with pytest.raises(CheckpointError, match="needs a checkpoint"):
        ids(encoder, index, "tea", checkpoint=None, retriever="predictor")
    assert ids(encoder, index, "cycling", checkpoint=None) == ["1", "0"]


def test_earlier_turns_steer_a_follow_up(encoder):
    index = indexed(encoder, ["I'm allergic to shellfish", "My laptop runs Linux"])
    follow_up = "and what about the second one?"
    assert ids(encoder, index, follow_up, ["Which seafood dishes should I try?"])[0] == "0"
    assert ids(encoder, index, follow_up, ["Which video editing software should I try?"])[0] == "1"


def test_speaker_and_date_tell_equal_messages_apart(encoder):
    records = [
        Record(id=f"{who} {month}", text="I baked bread", kind="message", speaker=who, session=f"{who}{month}", at=at)
        for who in ("Ana", "Bo")
        for month, at in [(3, datetime(2024, 3, 9, tzinfo=UTC)), (7, datetime(2024, 7, 2, tzinfo=UTC))]
    ]
    index = indexed(encoder, records)
    assert ids(encoder, index, "What did Bo bake in March?", kinds=["message"])[0] == "Bo 3"
    assert ids(encoder, index, "What did Ana bake on 2 July, 2024?", kinds=["message"])[0] == "Ana 7"


def test_an_answer_is_found_by_the_question_before_it(encoder):
    turns = [
        ("a", "How was the weather?"),
        ("a", "It's Pixel"),
        ("b", "What is your parrot called?"),
        ("b", "It's Pixel"),
    ]
    records = [Record(id=str(n), text=text, kind="message", session=session) for n, (session, text) in enumerate(turns)]
    ranking = ids(encoder, indexed(encoder, records), "the name of my parrot", kinds=["message"])
    assert ranking.index("3") < ranking.index("1")


def test_a_fact_is_a_key_to_its_message(encoder):
    messages = [Record(id=name, text="same as before", kind="message") for name in "ab"]
    index = indexed(encoder, [*messages, Record(id="f", text="I play the oboe", sources=("b",))])
    hits = search(index, Query.encode(encoder, "which instrument do I play?"), SHIPPED, kinds=["message"])
    assert [(hit.id, "fact" in hit.signals) for hit in hits] == [("b", True), ("a", False)]


def test_importance_breaks_a_tie(encoder):
    index = indexed(encoder, [Record(id=str(level), text="I like tea", importance=level) for level in (0.2, 0.9)])
    assert ids(encoder, index, "a drink") == ["0.9", "0.2"]


def test_a_long_text_is_found_by_its_last_paragraph(encoder):
    long = "The quarterly budget meeting covered invoices and payroll. " * 60 + "\n\nMy tortoise hibernates in winter."
    index = indexed(encoder, ["I saw an animal once", long])
    assert ids(encoder, index, "when does the pet reptile sleep?", retriever="predictor")[0] == "1"


def test_the_floor_recalls_nothing_for_a_sum(encoder):
    index = indexed(encoder, ["I'm allergic to cashews", "I have 3 cats", "I live in Porto"])
    lowest = floor(SHIPPED, "full")
    assert ids(encoder, index, "what is 17 times 3", min_score=lowest) == []
    assert ids(encoder, index, "suggest a snack", min_score=lowest)[0] == "0"


def test_the_floor_keeps_a_close_match_to_a_general_question(encoder):
    index = indexed(encoder, ["I have 3 cats", "Bake bread in an oven at 245C", "I live in Porto"])
    assert ids(encoder, index, "what oven temperature for bread?", min_score=floor(SHIPPED, "full"))[0] == "1"


@pytest.mark.parametrize(("query", "row"), [("painted", 0), ("陶芸", 1), ("猫", 2), ("ＣＡＦÉ", 3), ("दाल", 5)])
def test_keywords_match_stems_and_unspaced_scripts(query, row):
    keywords = Keywords()
    keywords.extend(["She paints", "週末は京都で陶芸を習っています", "うちの猫が好き", "a café", "मेरा दिल", "दाल चावल"])
    assert np.flatnonzero(keywords.match(terms(query)).scores).tolist() == [row]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on 9 March, 2023", ["2023-03-09", "2023-03-09"]),
        ("March 9th 2023", ["2023-03-09", "2023-03-09"]),
        ("2023-03-09", ["2023-03-09", "2023-03-09"]),
        ("in February", ["2024-02-01", "2024-02-29"]),
        ("3月9日", ["2024-03-09", "2024-03-09"]),
        ("during 2022", ["2022-01-01", "2022-12-31"]),
        ("yesterday", ["2024-05-06", "2024-05-06"]),
        ("two weeks ago", ["2024-04-20", "2024-04-26"]),
        ("may I ask April?", []),
    ],
)
def test_dates_in_a_query(text, expected):
    found = query_days(text, datetime(2024, 5, 7, tzinfo=UTC), range(2024, 2025))
    assert [date.fromordinal(day).isoformat() for period in found for day in period] == expected


def test_a_fact_is_linked_to_a_source_that_loads_after_it(encoder):
    fact = Record(id="f", text="I play the oboe", sources=("m",))
    message = Record(id="m", text="same as before", kind="message")
    index = indexed(encoder, [fact])
    index.add([message], embed(encoder, [message]))
    for _ in range(2):
        index.replace(fact)
        assert index.links.tolist() == [[0, 0]]


def test_a_shortlisted_record_scores_as_its_best_passage(encoder):
    stored, index = vectors(300), Index(encoder)
    groups = np.split(stored, [1, 4, 5, *range(9, 300)])
    index.add([Record(id=str(n), text="") for n in range(len(groups))], list(map(Embedding, groups)))
    part, rows = index.kinds["fact"], np.array([3, len(groups) - 1, 0, 1])
    whitener = part.whitener(Whitening())
    probes = whitener.whiten(stored[[2, 7]])
    whole = part.by_record(whitener.cosines(stored, stored[6], probes))
    np.testing.assert_allclose(part.cosines(whitener, stored[6], probes, rows), whole[:, rows], atol=1e-5)
    np.testing.assert_allclose(part.by_record(whitener.scan(stored, probes[0])), whole[1], atol=1e-5)


def test_a_change_of_date_or_category_is_seen_by_the_next_search(encoder):
    march, july = datetime(2024, 3, 9, tzinfo=UTC), datetime(2024, 7, 2, tzinfo=UTC)
    records = [Record(id=text, text=text, category="food", at=march) for text in ("I baked bread", "I baked a pie")]
    changed, query = replace(records[1], category="misc", at=july), Query.encode(encoder, "What did I bake in July?")
    index = indexed(encoder, records)
    search(index, query, SHIPPED)
    index.replace(changed)
    assert search(index, query, SHIPPED) == search(indexed(encoder, [records[0], changed]), query, SHIPPED)

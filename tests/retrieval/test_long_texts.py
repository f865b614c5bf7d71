import pytest
from huggingface_hub import try_to_load_from_cache

from jepa_memory import Memory
from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.records import Record
from jepa_memory.retrieval import RETRIEVERS, Query, embed

FACTS = [
    *("I'm allergic to peanuts", "I work as an accountant", "My laptop runs Linux", "I manage a team of five"),
    *("I live in Leeds", "I'm saving for a house", "I take the train to work", "I play the cello"),
]
REPORT = (
    "The quarterly report shows that revenue grew while costs in the northern offices stayed flat. "
    "The finance team expects the audit to finish in spring, after the servers have been migrated. "
    "Managers are asked to review their budgets and to send comments to the board. "
)
ASK = "Which snacks are safe for me with my allergy?"
PASTE = REPORT * 14
MULTILINGUAL = EncoderSpec("paraphrase-multilingual-MiniLM-L12-v2")


@pytest.fixture(scope="module")
def memory():
    with Memory(":memory:", llm=None) as opened:
        opened.add_many(FACTS)
        yield opened


@pytest.mark.parametrize(
    "query",
    [
        f"{PASTE}{ASK}",
        f"{ASK}\n\n{PASTE}",
        f"{PASTE}{ASK} Thanks a lot!",
        f"Hello. {ASK} {PASTE}",
        f"{PASTE}\n\nSuggest a snack that is safe with my allergy. Keep it short.",
        f"{PASTE}{ASK}".lower().replace(".", "").replace("?", ""),
    ],
    ids=["after", "before", "thanks", "greeting", "order", "unpunctuated"],
)
def test_the_question_beside_a_long_paste_counts(memory, query):
    for retriever in RETRIEVERS:
        found = [hit.text for hit in memory.search(query, k=8, retriever=retriever)]
        assert sorted(found) == sorted(FACTS)
        assert FACTS[0] in found[:2], retriever


def test_a_query_that_fits_the_window_is_ranked_whole(encoder):
    query = Query.encode(encoder, REPORT * 2 + ASK)
    assert query.parts == [query]


@pytest.mark.parametrize("text", [" " * 900, "?" * 900, "語" * 900])
def test_an_odd_long_query_is_searched(memory, text):
    assert len(memory.search(text, k=3)) == 3


class Narrow(Encoder):
    """Reads 50 characters."""

    def fill(self, text):
        return len(text) / 50

    def encode(self, texts):
        self.texts = texts
        return load_encoder(EncoderSpec()).encode(texts)


def test_every_passage_fits_the_window():
    narrow, text = Narrow(EncoderSpec()), "".join(map(chr, range(0x4E00, 0x4E00 + 200)))
    embed(narrow, [Record(id="m", text=text)])
    assert "".join(narrow.texts[1:]) == text
    assert max(map(len, narrow.texts[1:])) <= 50


@pytest.mark.skipif(not try_to_load_from_cache(MULTILINGUAL.name, "config.json"), reason="the model is not downloaded")
def test_the_multilingual_encoder_finds_the_end_of_a_text_past_its_128_tokens():
    encoder = load_encoder(MULTILINGUAL)
    text = REPORT * 2 + "Rooms 12, 14, 17, 21, 23, 28, 31, 35, 38 and 42 stay shut. " * 2 + "I am allergic to peanuts."
    assert len(text.encode()) < 800
    (embedding,) = embed(encoder, [Record(id="m", text=text)])
    whole, *passages = embedding.vectors @ encoder.queries(["peanut allergy"])[0]
    assert max(passages) > whole + 0.2

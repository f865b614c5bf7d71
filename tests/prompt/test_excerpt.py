import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jepa_memory.prompt.excerpt import excerpt

FILLER = "Walk slowly and look about you. " * 20
PLAN = f"Four days in Lisbon.\n\n{FILLER}\n\n### Hotels\n\nStay at Casa Azul.\n\n{FILLER}"


def test_the_passages_with_the_querys_words_are_shown_in_order():
    shown = excerpt(PLAN, "Which hotel in Lisbon?", 200)
    assert shown.startswith("Four days in Lisbon.") and " … ### Hotels Stay at Casa Azul." in shown
    assert shown.endswith("…")


@pytest.mark.parametrize("query", ["", "what is it?", "volcanoes"])
def test_without_shared_words_it_is_the_opening(query):
    assert excerpt(PLAN, query, 36) == "Four days in Lisbon. Walk slowly…"


def test_a_word_is_found_deep_in_a_sentence_and_without_spaces():
    assert "Casa Azul" in excerpt("and on " * 100 + "the hotel is Casa Azul", "hotel", 100)
    assert "陶芸" in excerpt("雨が降る" * 100 + "週末は陶芸です", "陶芸", 100)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from(["bees", "oboe", "x" * 90, ". ", "\n", " ", "\xa0", "-", "。", FILLER[:64]])).map("".join),
    st.sampled_from([10, 100, 200, 300]),
)
def test_it_fits_and_holds_only_the_texts_own_words(text, width):
    shown, line = excerpt(text, "bees oboe", width), " ".join(text.split())
    assert len(shown) <= width
    assert all(passage.strip() in line for passage in shown.split("…"))

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jepa_memory.text.sentences import sentence_spans, sentences
from jepa_memory.text.words import words


@pytest.mark.parametrize(
    "marked",
    [
        "i live in oslo. |i have a cat. |lol",
        "I saw Dr. Lee at 3 p.m. on Friday. |It cost 3.50.",
        "got the job!! |what now? |no idea",
        "We fly on 14 May. |Back on 2 June. |Thanks!",
        "shopping\r\n|- eggs\n\n|- milk",
        "see a.com/x?y=1. |Hé 😀 there. |Bye",
        "京都に住んでいます。|猫が好き！|本当？",
        "मैं ठीक हूँ। |तुम?",
        "half an emoji \ud83d here. |Next",
    ],
    ids=ascii,
)
def test_sentences(marked):
    assert sentences(marked.replace("|", "")) == [part.strip() for part in marked.split("|")]


@given(st.text("aB1 .!?\n\r\t\"'()。「」猫é😀\u2028"))
def test_spans_are_in_order_and_lose_only_space(text):
    spans = sentence_spans(text)
    offsets = [offset for span in spans for offset in span]
    assert offsets == sorted(offsets)
    assert "".join("".join(text[start:end] for start, end in spans).split()) == "".join(text.split())


@pytest.mark.parametrize("unit", ["猫。", "「猫。」", "'a' b. ", "Café ok. ", "a", " ", "!", "a\n"])
def test_a_long_text_is_split_quickly(unit):
    start = time.process_time()
    sentences(unit * (100_000 // len(unit)))
    assert time.process_time() - start < 2


def test_words_keep_their_marks():
    assert words("Don’t_stop दिल தமிழ் 猫が 1️⃣") == ["dont", "stop", "दिल", "தமிழ்", "猫", "が", "1"]

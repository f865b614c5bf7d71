import numpy as np
import pytest

from jepa_memory.encoders import EncoderSpec, decode, load_encoder, unit
from jepa_memory.records import Record
from jepa_memory.retrieval import Checkpoint, Index, Query, embed, search
from jepa_memory.retrieval.explain import matched_words
from jepa_memory.retrieval.predictor import Untrained
from jepa_memory.retrieval.scan import Scan
from jepa_memory.retrieval.whitening import Whitening

SHIPPED = Checkpoint.load("default")
CHAT = [
    "Long week! Work was mad, the kids had colds, the boiler broke, the car needs new tyres, I tripped over the "
    "violin, my sister called twice about the wedding, and the roof is leaking again.",
    "I love to play classical music.",
    "Do you play the piano?",
]


def indexed(encoder, texts):
    records, index = [Record(id=str(n), text=text, kind="message") for n, text in enumerate(texts)], Index(encoder)
    index.add(records, embed(encoder, records))
    return index


def test_tokens_name_their_whole_words_and_leave_punctuation_out(encoder):
    text = "  Cashews, please! 東京 🙂"
    (encoded,) = encoder.query_tokens([text])
    assert list(dict.fromkeys(encoded.words(text))) == ["Cashews", "please", "東", "京"]
    np.testing.assert_allclose(encoded.vector, encoder.queries([text])[0], atol=1e-6)


def test_another_encoder_gives_tokens_without_those_of_its_prefix():
    encoder, texts = load_encoder(EncoderSpec.named("intfloat/e5-small-v2")), [" green tea", "a much longer text", ""]
    encoded = encoder.query_tokens(texts)
    assert encoded[0].words(texts[0]) == ("green", "tea")
    np.testing.assert_allclose([each.vector for each in encoded], encoder.queries(texts), atol=1e-5)


def test_codes_are_the_signs_of_the_tokens(encoder):
    encoded = encoder.document_tokens(CHAT)
    tokens, counts = decode([each.codes for each in encoded], 384)
    assert counts.tolist() == [len(each.tokens) for each in encoded] and len(encoded[1].codes) == 6 * 48
    np.testing.assert_allclose(tokens, unit(np.sign(np.concatenate([each.tokens for each in encoded]))), atol=1e-6)


def test_a_match_equals_its_formula(encoder):
    scan = Scan(
        indexed(encoder, CHAT), "message", Query.encode(encoder, "the violin"), Untrained(trust=(1, 1)), Whitening()
    )
    asked, weights = unit(scan.query.tokens.astype(np.float32)), np.array([1, np.log(4 / 1.5)])
    best = [(asked @ unit(np.sign(each.tokens)).T).max(axis=1) for each in encoder.document_tokens(CHAT)]
    assert scan.match(np.arange(3)).score == pytest.approx(np.array(best) @ weights / weights.sum(), abs=1e-5)


def test_a_word_in_passing_is_found_where_the_pooled_vector_misses_it(encoder):
    index, query = indexed(encoder, CHAT), Query.encode(encoder, "Where is my violin?")
    raw, predictor = (search(index, query, SHIPPED, kinds=["message"], retriever=r)[0] for r in ("raw", "predictor"))
    assert raw.id != "0" == predictor.id
    assert matched_words(index, query, SHIPPED, encoder, predictor)[0] == ("violin", "violin")

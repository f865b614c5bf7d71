import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants

from jepa_memory.encoders import Encoder, EncoderSpec
from jepa_memory.encoders.cache import CachedEncoder
from jepa_memory.encoders.transformer import TransformerEncoder
from jepa_memory.errors import InputError

TEXTS = ["I'm allergic to cashews", "", "週末は京都で陶芸を習っています", "a long day " * 200]


class Counting(Encoder):
    def __init__(self, spec):
        super().__init__(spec)
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return np.array([[len(text), len(self.spec.name)] for text in texts], np.float32)


def test_onnx_and_sentence_transformers_agree(encoder):
    np.testing.assert_allclose(encoder.encode(TEXTS), TransformerEncoder(EncoderSpec()).encode(TEXTS), atol=1e-4)


def test_a_cached_transformer_loads_without_asking_the_hub(monkeypatch):
    def load(name, local_files_only=False):
        asked.append(local_files_only)
        if local_files_only and name != "org/cached":
            raise OSError("Not in the cache")

    asked = []
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=load))
    for name in ("org/cached", "org/new"):
        assert TransformerEncoder(EncoderSpec(name=name)).model is None
    assert asked == [True, True, False]


def test_a_vector_does_not_depend_on_its_batch(encoder):
    np.testing.assert_allclose(encoder.encode(TEXTS)[0], encoder.encode(TEXTS[:1])[0], atol=1e-6)


def test_prefixes_go_before_queries_and_documents():
    encoder = Counting(EncoderSpec.named("intfloat/e5-small-v2"))
    encoder.queries(["a"])
    encoder.documents(["b"])
    assert encoder.seen == ["query: a", "passage: b"]


def test_the_cache_is_keyed_by_model_and_text(tmp_path):
    first, again, other = (Counting(EncoderSpec(name)) for name in ("a/one", "a/one", "a/another"))
    vectors = [CachedEncoder(each, tmp_path / "cache.db").encode(["x", "yy", "x"]) for each in (first, again, other)]
    assert (first.seen, again.seen, other.seen) == (["x", "yy"], [], ["x", "yy"])
    assert vectors[1].tolist() == [[1, 5], [2, 5], [1, 5]]


def test_a_damaged_cache_names_the_remedy(tmp_path):
    (tmp_path / "cache.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match="Delete it"):
        CachedEncoder(Counting(EncoderSpec()), tmp_path / "cache.db").encode(["x"])


def test_importing_and_encoding_start_no_telemetry(encoder, tmp_path):
    encoder.encode(["downloaded by now"])
    (home := tmp_path / "home").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    program = (
        "import os, sys; from jepa_memory import Memory; assert 'onnxruntime' not in sys.modules;"
        "Memory(':memory:', llm=None).add('I keep bees'); assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(home.iterdir()) == []


def test_the_cache_notices_a_local_encoder_that_was_retrained_in_place(tmp_path):
    (weights := tmp_path / "model" / "2_Dense" / "model.safetensors").parent.mkdir(parents=True)

    def encoded():
        encoder = Counting(EncoderSpec(str(tmp_path / "model")))
        CachedEncoder(encoder, tmp_path / "cache.db").encode(["x"])
        return encoder.seen

    weights.write_text("old")
    os.utime(weights, (0, 0))
    assert (encoded(), encoded()) == (["x"], [])
    weights.write_text("new")
    assert encoded() == ["x"]

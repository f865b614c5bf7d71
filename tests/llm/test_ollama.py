"""Against a real Ollama. The model is tiny, so these test the protocol, not the answers."""

import os
import subprocess
import sys

import pytest

from jepa_memory import LLM, LLMError, Memory

URL = os.environ.get("JEPA_MEMORY_TEST_OLLAMA", "")
ASK = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]

pytestmark = pytest.mark.skipif(not URL, reason="no Ollama: `. .ci/ollama.sh` starts one")


def test_complete_and_stream_agree():
    llm = LLM(base_url=URL, model="smol", timeout=120)
    pieces = list(llm.stream(ASK))
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)
    assert "Paris" in llm.complete(ASK)


def test_a_schema_is_honoured():
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    assert LLM(base_url=URL, model="smol", timeout=120).json(ASK, schema) in ({"city": "Paris"}, {"city": "Rome"})


def test_an_unknown_model():
    with pytest.raises(LLMError, match=r"404.*JEPA_MEMORY_LLM_MODEL"):
        LLM(base_url=URL, model="absent").complete(ASK)


def test_a_chat_stores_the_reply_that_it_printed(tmp_path):
    settings = {"BASE_URL": URL, "MODEL": "smol", "TIMEOUT": "120"}
    result = subprocess.run(
        [sys.executable, "-m", "jepa_memory", "chat", "--db", tmp_path / "m.db", "--system", "Answer briefly."],
        input="What is the capital of France?\n",
        env=os.environ | {f"JEPA_MEMORY_LLM_{name}": value for name, value in settings.items()},
        capture_output=True,
        text=True,
        check=True,
    )
    with Memory(tmp_path / "m.db", llm=None) as memory:
        asked, replied = memory.list(kind="message")
    assert (asked.role, replied.role) == ("user", "assistant")
    assert replied.text in result.stdout

"""Against a real Ollama. The model is tiny, so these test the protocol, not the answers."""

import os
import re
import subprocess
import sys

import pytest

from jepa_memory import LLM, LLMError, Memory
from tests.support.memories import everything, on_disk, opened, said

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


def test_extraction_summaries_and_erasure(tmp_path):
    """Whether the model's facts pass or the reader answers in its place, what it wrote must be erased too."""
    with opened(tmp_path, llm=LLM(base_url=URL, model="smol", timeout=120)) as memory:
        seen = memory.observe([said("I'm allergic to quinces"), said("No quinces, then.", "assistant")], session="s")
        assert all("quince" in fact.text.lower() for fact in seen.facts)
        assert not any(re.search("answered|reach|timed", notice) for notice in seen.notices)
        archived = memory.archive(session="s")
        assert archived.summaries and on_disk(tmp_path, "quince")
        memory.forget_session("s")
        assert everything(memory) == "" and not on_disk(tmp_path, "quince")

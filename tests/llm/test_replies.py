import json

import pytest

from jepa_memory.errors import LLMError
from jepa_memory.llm.replies import without_reasoning
from jepa_memory.messages import read_message
from tests.support.llm_server import LLMServer, Raw, status

ASK = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
DRAFT = 'Maybe {"a": 0}? The user\'s "hint is odd.\n'


@pytest.mark.parametrize("opening", ["<think>", "\n<think>\n", "", "<think></think> <think>"])
def test_reasoning_is_neither_parsed_nor_stored(opening):
    with LLMServer(f'{opening}{DRAFT}</think>\n\n{{"a": 1}}') as server:
        llm = server.llm()
        streamed = "".join(llm.stream(ASK))
        assert (llm.complete(ASK), llm.json(ASK, {})) == ('{"a": 1}', {"a": 1})
    assert streamed == '{"a": 1}' or not opening
    assert read_message({"role": "assistant", "content": streamed}, "it", None).text == '{"a": 1}'


@pytest.mark.parametrize("reply", [f"<think>{DRAFT}", f"<think>{DRAFT}</think>\n"])
def test_reasoning_alone_is_an_empty_answer(reply):
    with LLMServer(reply) as server:
        llm = server.llm()
        for call in (lambda: llm.complete(ASK), lambda: llm.json(ASK, {}), lambda: next(llm.stream(ASK))):
            with pytest.raises(LLMError, match="empty"):
                call()


def test_reasoning_after_the_answer_began_goes_too():
    assert without_reasoning("Yes. <think>Is it?</think> It is.\n<think>Or") == "Yes. It is."


@pytest.mark.parametrize(
    "text",
    [
        "Strip `<think>` and `</think>` first.",
        "Models put it between <think> and </think> tags.",
        "Like so:\n```\n<think>\nx\n</think>\n```",
        '{"text": "I hate </think>s"}',
        "<th",
    ],
)
def test_a_tag_that_is_only_mentioned_stays(text):
    with LLMServer(text) as server:
        assert server.llm().complete(ASK) == "".join(server.llm().stream(ASK)) == text


def test_a_users_tags_are_text():
    assert read_message({"role": "user", "content": "<think>a</think>b"}, "it", None).text == "<think>a</think>b"


def test_a_refused_schema_moves_into_the_prompt_and_is_not_offered_again():
    def reply(body):
        return {"a": 1} if body["response_format"] == {"type": "json_object"} else status(400)

    with LLMServer(status(400), status(400), reply) as server:
        llm = server.llm()
        with pytest.raises(LLMError):  # refused either way, which says nothing about schemas
            llm.json(ASK, {})
        assert [llm.json(ASK, {"required": ["a"]}) for _ in range(2)] == [{"a": 1}] * 2
    assert [body["response_format"]["type"][5:] for body in server.requests] == ["schema", "object"] * 2 + ["object"]
    system, user = server.requests[-1]["messages"]
    assert system["content"].startswith("Be brief") and '{"required": ["a"]}' in system["content"] and user == ASK[1]


def error_of(reply):
    with LLMServer(reply) as server, pytest.raises(LLMError) as caught:
        server.llm(api_key="fictional-key").complete(ASK)
    return caught.value


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"error": {"message": text}})])
def test_the_providers_cause_is_given_without_any_key(wrap):
    other = "sk-proj-" + "a1B2c3D4" * 5
    error = {"message": "Provider returned error", "metadata": {"raw": wrap(f"No video for fictional-key or {other}")}}
    message = str(error_of(Raw([json.dumps({"error": error})], 400)))
    assert "No video" in message and "fictional-key" not in message and other not in message


@pytest.mark.parametrize(
    "error",
    [{"code": "context_length_exceeded"}, {"type": "exceed_context_size_error"}, "The maximum context length is 8"],
)
def test_an_overlong_prompt_has_openais_code(error):
    assert error_of(Raw([json.dumps({"error": error})], 400)).code == "context_length_exceeded"


def test_retry_after_is_kept():
    error = error_of(status(429, retry_after="17"))
    assert (error.status, error.retry_after, error.code) == (429, "17", None)

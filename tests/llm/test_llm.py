import json
import socket
import time

import pytest

from jepa_memory.errors import InputError, LLMError
from jepa_memory.llm import LLM, client
from tests.support.llm_server import LLMServer, Raw, completion, delta, event, status, stream

ASK = [{"role": "user", "content": "Hello"}]
KEY = "sk-fictional-0123456789"
CALLS = {
    "complete": lambda llm: llm.complete(ASK),
    "stream": lambda llm: "".join(llm.stream(ASK)),
    "json": lambda llm: llm.json(ASK, {"type": "object"}),
}
FAULTS = [
    (status(400, "no such model"), "400 .no such model.*JEPA_MEMORY_LLM_MODEL"),
    (status(401, f"Bad key {KEY}\n\x1b[2J"), "401.*Check the API key"),
    (status(402, retry_after=None), "402.*credits"),
    (status(403), "403.*blocked"),
    (status(404), "404.*retired"),
    (status(429), "429.*rate limit"),
    *((status(code), f"{code}.*Try again") for code in (408, 500, 502, 503, 504)),
    (Raw(["<html>Bad gateway</html>"], 502, {"Retry-After": "0"}), r"answered 502\. "),
    (Raw([json.dumps([{"error": {"code": 400, "message": "API key not valid"}}])], 400), "API key not valid"),
    (Raw([json.dumps({"error": {"code": 402, "message": "No credits"}})]), "402 .No credits"),
    (completion("Part", "error", error={"code": 502, "message": "Provider left"}), "Provider left"),
    (completion("Part", "error"), "middle of its answer"),
    (completion("Par", "length"), "output limit"),
    (completion(None, "length"), "output limit"),
    (completion(None, "content_filter"), "filtered"),
    (completion(None), "empty"),
    (completion(" \n"), "empty"),
    (Raw(["<html>Sign in</html>"], headers={"Content-Type": "text/html"}), "not a chat completion"),
    (Raw(["  \n"]), "not a chat completion"),
    (Raw(['{"choices": null}']), "before its answer was finished"),
    (Raw(['{"choices"'], headers={"Content-Length": "99"}), "broke off"),
    (stream(delta("Par"), event({"error": {"code": 502, "message": "Provider left"}})), "Provider left"),
    (Raw([delta("Par")], headers={"Content-Type": "text/event-stream", "Content-Length": "999"}), "broke off"),
    (stream(delta("Par")), "before its answer was finished"),
    (stream(delta("Par"), "data: {oops\n\n"), "not a chat completion"),
]


@pytest.fixture(scope="module")
def shared():
    with LLMServer() as server:
        yield server, server.llm(api_key=KEY)


@pytest.mark.parametrize(("reply", "words"), FAULTS)
def test_every_fault_is_one_clean_line_from_every_call(shared, reply, words):
    server, llm = shared
    server.script(reply)
    for call in CALLS.values():
        with pytest.raises(LLMError, match=words) as caught:
            call(llm)
        assert str(caught.value).isprintable()
        assert KEY not in str(caught.value) + repr(llm)
        assert caught.value.__cause__ is None


def test_a_stream_skips_comments_and_usage_and_keeps_every_character():
    text = "こんにちは \u2028 there 🥜"
    with LLMServer(text) as server:
        pieces = list(server.llm().stream(ASK))
    assert len(pieces) > 1
    assert "".join(pieces) == text


@pytest.mark.parametrize(
    "reply",
    [Raw([5]), stream(delta("Par"), 5), stream(*[": OPENROUTER PROCESSING\n\n", 0.05] * 100, delta("x", "stop"))],
)
def test_silence_and_endless_keep_alives_time_out(reply):
    with LLMServer(reply) as server, pytest.raises(LLMError, match=r"did not answer in 0\.3 s"):
        list(server.llm(timeout=0.3).stream(ASK))


def test_a_retry_gets_only_the_time_that_is_left():
    def slow_failure(_):
        time.sleep(1.5)
        return status(503, retry_after="0.01")

    with LLMServer("Ready", slow_failure, Raw([9])) as server:
        llm = server.llm(timeout=2)
        llm.complete(ASK)
        started = time.monotonic()
        with pytest.raises(LLMError, match="did not answer in 2 s"):
            llm.complete(ASK)
        assert time.monotonic() - started < 3.2
        assert len(server.requests) == 3


def test_a_stream_may_outlast_the_timeout_while_its_pieces_come():
    with LLMServer(stream(*[delta("a"), 0.3] * 5, delta("", "stop"))) as server:
        assert "".join(server.llm(timeout=1).stream(ASK)) == "aaaaa"


def test_a_stream_that_is_labelled_as_plain_text():
    with LLMServer(Raw([delta("Hi", "stop")], headers={"Content-Type": "text/plain"})) as server:
        assert list(server.llm().stream(ASK)) == ["Hi"]


def test_a_server_that_is_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(LLMError, match=r"Cannot reach the LLM at 127\.0\.0\.1"):
            LLM(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1", model="m").complete(ASK)


@pytest.mark.parametrize(
    ("reply", "retried"),
    [
        (status(429), True),
        (status(503, retry_after=None), True),
        (status(402), False),
        (status(503, retry_after="120"), False),
        (status(503, retry_after="Wed, 21 Oct 2099 07:28:00 GMT"), False),
        (status(429, retry_after="120"), False),
        (status(401), False),
    ],
)
def test_one_retry_and_only_when_it_is_quick(reply, retried):
    with LLMServer(reply) as server, pytest.raises(LLMError):
        server.llm().complete(ASK)
    assert len(server.requests) == 1 + retried


@pytest.mark.parametrize("text", ['{"a": [1]}', '```json\n{"a": [1]}\n```', 'Here it is: {"a": [1]}. Enjoy!'])
def test_json_is_found_in_its_wrapping(shared, text):
    server, llm = shared
    server.script(text)
    assert llm.json(ASK, {"type": "object"}) == {"a": [1]}
    assert server.requests[-1]["response_format"]["json_schema"]["schema"] == {"type": "object"}
    server.script('{"a": [1')
    with pytest.raises(LLMError, match="not valid JSON"):
        llm.json(ASK, {"type": "object"})


def test_a_key_has_no_default_address_to_go_to():
    with pytest.raises(TypeError, match="base_url"):
        LLM(model="m", api_key=KEY)


@pytest.mark.parametrize("wrong", [{"base_url": None}, {"model": None}, {"api_key": 7}, {"timeout": "30"}])
def test_wrong_types(wrong):
    with LLMServer() as server, pytest.raises(InputError):
        server.llm(**wrong)


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENROUTER_API_KEY", *(f"JEPA_MEMORY_LLM_{end}" for end in ("BASE_URL", "MODEL", "API_KEY"))):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


def test_the_default_is_gemini_through_openrouter_with_the_key_from_dotenv(environment, tmp_path):
    assert LLM.from_environment() is None
    (tmp_path / ".env").write_text(f'\ufeffexport OPENROUTER_API_KEY="{KEY}"\r\n', encoding="utf-8")
    assert LLM.from_environment().host == "openrouter.ai"
    with LLMServer({}) as server:
        environment.setattr(client, "OPENROUTER", server.url)
        LLM.from_environment().json(ASK, {})
    [request] = server.requests
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "gemini" in request["model"]
    assert (request["reasoning_effort"], request["provider"]) == ("low", {"require_parameters": True})
    assert not {"temperature", "max_tokens"} & set(request)
    environment.setenv("OPENROUTER_API_KEY", "")
    assert LLM.from_environment() is None


def test_a_dotenv_that_is_not_utf_8_is_named(environment, tmp_path):
    (tmp_path / ".env").write_text(f"OPENROUTER_API_KEY={KEY}", encoding="utf-16")
    with pytest.raises(InputError, match=r"\.env\. Save it as UTF-8"):
        LLM.from_environment()


def test_no_other_services_key_goes_to_another_address(environment, tmp_path):
    for name in ("OPENROUTER_API_KEY", "OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        environment.setenv(name, KEY)
    with LLMServer() as server:
        for name, value in server.environment.items():
            environment.setenv(name, value)
        LLM.from_environment().complete(ASK)
        (tmp_path / ".env").write_text("JEPA_MEMORY_LLM_API_KEY=${OPENROUTER_API_KEY}")
        LLM.from_environment().complete(ASK)
        environment.setenv("JEPA_MEMORY_LLM_API_KEY", "its-own-key")
        LLM.from_environment().complete(ASK)
    assert KEY not in repr(server.headers)
    assert server.headers[-1]["authorization"] == "Bearer its-own-key"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BASE_URL", "localhost:11434"),
        ("BASE_URL", "http://x:port"),
        ("MODEL", ""),
        ("API_KEY", "ké\ny"),
        ("TIMEOUT", "soon"),
        ("TIMEOUT", "nan"),
    ],
)
def test_bad_settings(environment, name, value):
    with LLMServer() as server:
        for variable, setting in (server.environment | {f"JEPA_MEMORY_LLM_{name}": value}).items():
            environment.setenv(variable, setting)
        with pytest.raises(InputError):
            LLM.from_environment()

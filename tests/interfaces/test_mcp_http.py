"""MCP over streamable HTTP, with the SDK's own client."""

import asyncio
import sys

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from jepa_memory.interfaces.server.access import Access
from jepa_memory.interfaces.server.app import create_app, listen, run
from tests.support.memories import opened, texts
from tests.support.served import KEY, commanded, served

KEYS = Access(keys={"anas-key": "ana", "general-key": None})
ADD = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "remember", "arguments": {"text": "Hi"}}}


@pytest.fixture
def memory(tmp_path, encoder):
    with opened(tmp_path, encoder=encoder) as memory:
        yield memory


def call(api, path, key, name, arguments, mode="auto", headers=None):
    async def session():
        sent = {"Authorization": f"Bearer {key}"} | (headers or {})
        async with httpx2.AsyncClient(headers=sent, timeout=300, trust_env=False) as http:
            transport = streamable_http_client(f"{api.base_url}{path}", http_client=http)
            async with mcp.Client(transport, mode=mode) as client:
                return await client.call_tool(name, arguments)

    return asyncio.run(session())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_address_or_the_key_decides_the_user(memory, mode):
    with served(memory, KEYS, user="zoe") as api:
        for path, key, user, text in [
            ("/mcp", "anas-key", "ana", "I love tea"),
            ("/mcp", "general-key", "zoe", "I live in Oslo"),
            ("/v1/users/team%2Fb%C3%A9n/mcp", "general-key", "team/bén", "陶芸を習っています"),
        ]:
            fact = call(api, path, key, "remember", {"text": text}, mode).structured_content
            assert call(api, path, key, "list", {}, mode).structured_content["items"] == [fact]
            assert texts(memory.list(user=user)) == [text]
        assert call(api, "/mcp", "anas-key", "list", {"user": "zoe"}, mode).is_error
        assert call(api, "/mcp", "anas-key", "forget", {"id": fact["id"]}, mode).is_error


def test_a_header_pins_the_scope(memory):
    memory.add("I love tea", user="ana", metadata={"project": "blog"})
    shop = {"X-Scope": '{"project": "shop"}'}
    with served(memory, KEYS) as api:
        fact = call(api, "/mcp", "anas-key", "remember", {"text": "I love tea"}, headers=shop).structured_content
        assert call(api, "/mcp", "anas-key", "list", {}, headers=shop).structured_content["items"] == [fact]
    assert fact["metadata"] == {"project": "shop"}


def test_it_is_behind_the_servers_checks(memory):
    with served(memory, KEYS, max_bytes=1000) as api:
        for path, key, more, status in [
            ("/mcp", "wrong", {}, 401),
            ("/v1/users/ben/mcp", "wrong", {}, 401),
            ("/v1/users/ben/mcp", "anas-key", {}, 403),
            ("/mcp", "anas-key", {"Host": "memory.test"}, 400),
            ("/mcp", "general-key", {}, 400),
        ]:
            answer = api.post(path, json=ADD, headers={"Authorization": f"Bearer {key}"} | more)
            assert answer.status_code == answer.json()["error"]["code"] == status
        assert "/v1/users/NAME/mcp" in answer.text and memory.users() == []
        ana = {"Authorization": "Bearer anas-key"}
        assert api.post("/mcp", json=ADD | {"id": "1" * 1000}, headers=ana).status_code == 413
        assert api.get("/mcp", headers=ana).status_code == 405  # how a client learns that there is no event stream
        assert api.post("/mcp", json=ADD, headers=ana).status_code == 200 and memory.users() == ["ana"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_shows_why_it_was_refused(memory, mode):
    with served(memory, KEYS) as api:
        for path, key, headers, remedy in [
            ("/mcp", "wrong", {}, "Authorization: Bearer"),
            ("/v1/users/ben/mcp", "anas-key", {}, "limited to another user"),
            ("/mcp", "general-key", {}, "/v1/users/NAME/mcp"),
            ("/mcp", "anas-key", {"X-Scope": "project=shop"}, "X-Scope is not a JSON object"),
            ("/mcp/", "anas-key", {}, "MCP client's in /mcp"),
        ]:
            with pytest.raises(ExceptionGroup) as refused:
                call(api, path, key, "list", {}, mode, headers)
            assert refused.group_contains(mcp.MCPError, match=remedy)
        assert api.get("/v1/users/ana/values/mcp").json().keys() == {"error"}


@pytest.mark.parametrize("user, path", [(None, "/v1/users/NAME/mcp"), ("ana", "/mcp")])
def test_the_start_names_an_address_that_the_general_key_can_use(memory, monkeypatch, capsys, user, path):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    with listen("127.0.0.1", 0) as listener:
        run(create_app(memory, KEYS, user=user), listener, KEYS)
        assert f"MCP is at http://127.0.0.1:{listener.getsockname()[1]}{path}\n" in capsys.readouterr().err


def test_the_command_serves_it_and_stops_cleanly():
    with commanded("--user", "ana") as api:
        call(api, "/mcp", KEY, "remember", {"text": "My name is Ana"})
        assert call(api, "/mcp", KEY, "profile", {}).structured_content["name"] == "Ana"
        assert api.get("/v1/users/ana/memories").json()["total"] == 1


def test_the_server_starts_without_the_extra_and_says_so(memory, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "jepa_memory.interfaces.mcp", raising=False)
    with served(memory) as api:
        answer = api.post("/mcp", json=ADD)
        assert answer.status_code == 503 and ".[mcp]" in answer.text
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    with listen("127.0.0.1", 0) as listener:
        run(create_app(memory, KEYS), listener, KEYS)
    assert "MCP is off" in capsys.readouterr().err

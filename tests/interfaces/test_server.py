import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jepa_memory import InputError, Memory
from jepa_memory.interfaces.server.access import Access
from jepa_memory.interfaces.server.app import create_app, listen, run
from tests.support import commands
from tests.support.memories import opened, said
from tests.support.served import commanded, served
from tests.support.stores import new_database

ANA = "/v1/users/ana"
KEYS = Access(keys={"general-key": None, "anas-key": "ana"}, names=frozenset({"memory.test"}))


@pytest.fixture
def memory(tmp_path, encoder):
    with opened(tmp_path, encoder=encoder) as memory:
        yield memory


@pytest.fixture
def api(memory):
    with served(memory, max_bytes=20_000) as client:
        yield client


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def texts(response):
    return [each["text"] for each in ok(response)["hits" if response.url.path.endswith("/search") else "items"]]


def refusal(response):
    (error,) = response.json().values()
    assert error.keys() == {"code", "type", "message"}
    assert error["code"] == response.status_code and "\n" not in error["message"]
    return response.status_code


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_a_fact_from_adding_to_erasing(api, memory):
    fact = ok(api.post(f"{ANA}/memories", json={"text": "I'm allergic to peanuts", "tags": ["health"], "at": None}))
    ok(api.post(f"{ANA}/memories/batch", json={"texts": ["I live in Porto", "I cycle to work"]}))
    assert texts(api.get(f"{ANA}/memories", params={"tag": "health"})) == ["I'm allergic to peanuts"]
    hits = ok(api.post(f"{ANA}/search", json={"query": "my home town", "k": 2}))["hits"]
    assert [hit["id"] for hit in hits] == [hit.id for hit in memory.search("my home town", user="ana", k=2)]
    assert "peanuts" in ok(api.post(f"{ANA}/context", json={"query": "am I allergic to peanuts?"}))["text"]
    assert "peanuts" in str(ok(api.get(f"{ANA}/profile")))

    changed = ok(api.patch(f"{ANA}/memories/{fact['id']}", json={"text": "I'm allergic to cashews"}))
    assert texts(api.get(f"{ANA}/memories/{changed['id']}/history")) == [fact["text"], changed["text"]]
    assert refusal(api.delete(f"/v1/users/ben/memories/{changed['id']}")) == 404
    assert changed["id"] in ok(api.delete(f"{ANA}/memories/{changed['id']}"))["ids"]
    assert refusal(api.get(f"{ANA}/memories/{changed['id']}")) == 404
    ok(api.delete(ANA))
    assert ok(api.get("/v1/users"))["items"] == []


def test_messages_and_summaries(api):
    messages = [said("I love Thai food"), said("Noted.", "assistant")]
    seen = ok(api.post(f"{ANA}/messages", json={"messages": messages, "session": "s1"}))
    assert [fact["text"] for fact in seen["facts"]] == ["I love Thai food"]
    assert texts(api.get(f"{ANA}/messages", params={"session": "s1"})) == ["I love Thai food", "Noted."]
    assert len(texts(api.get(f"{ANA}/memories", params={"kind": ["fact", "message"]}))) == 3
    assert ok(api.post(f"{ANA}/archive", json={"session": "s1"}))["summaries"]
    assert ok(api.post(f"{ANA}/archive"))["summaries"] == []
    assert "Thai" in texts(api.get(f"{ANA}/summaries", params={"tag": "daily"}))[0]


def test_feedback_is_logged_and_learning_counts_it(tmp_path):
    with Memory(tmp_path / "m.db", llm=None) as memory, served(memory) as api:
        _, odd = memory.add_many(["I love crisps", "I cycle to work"], user="ana")
        assert ok(api.post(f"{ANA}/feedback", json={"query": "a snack", "relevant": [odd.id]})) == {"recorded": 1}
        assert texts(api.post(f"{ANA}/search", json={"query": "a snack"}))[0] == odd.text
        for prefix in (ANA, "/v1"):
            report = ok(api.post(f"{prefix}/learn"))
            assert (report["promoted"], report["pairs"]) == (False, 1)
            assert ok(api.post(f"{prefix}/rollback")) == {"rolled_back": False}


def test_pages_cover_everything_once(api, memory):
    memory.observe([said(f"note {number}") for number in range(7)], user="ana", extract=False)
    seen, offset = [], 0
    while offset is not None:
        page = ok(api.get(f"{ANA}/messages", params={"limit": 3, "offset": offset}))
        seen, offset = seen + [item["text"] for item in page["items"]], page["next_offset"]
    assert (seen, page["total"]) == ([f"note {number}" for number in range(7)], 7)


@pytest.mark.parametrize("name", ["ana/memories", "100%25 陶芸?#"])
def test_any_name_is_one_part_of_the_path(api, memory, name):
    path = f"/v1/users/{quote(name, safe='')}/values/{quote(name, safe='')}"
    assert refusal(api.get(path)) == 404
    ok(api.put(path, json={"value": None, "ttl": 60}))
    assert ok(api.get(path)) == {"key": name, "value": None}
    assert memory.values(user=name) == {name: None}
    assert ok(api.get(path.rpartition("/")[0]))["items"] == [{"key": name, "value": None}]
    assert ok(api.delete(path)) == {"deleted": True}


def test_errors_share_one_form_and_store_nothing(api, memory):
    as_json = {"Content-Type": "application/json"}
    for body in [{}, [], {"text": ""}, {"text": 5}, {"text": "a", "user": "ben"}, {"text": "a", "importance": 7}]:
        assert refusal(api.post(f"{ANA}/memories", json=body)) == 400
    for content in [b"{", b"\xff", b"[" * 10_000, b'{"text": "a", "importance": NaN}', b'{"text": "a", "\\ud800": 1}']:
        assert refusal(api.post(f"{ANA}/memories", content=content, headers=as_json)) == 400
    assert refusal(api.post(f"{ANA}/memories", data={"text": "a"})) == 400
    assert refusal(api.post(f"{ANA}/messages", json={"messages": [said("I love tea"), {"role": "x"}]})) == 400
    assert refusal(api.get(f"{ANA}/memories", params={"limit": 0})) == 400
    assert refusal(api.get("/v1/users/%FF/profile")) == 400
    assert refusal(api.delete(f"{ANA}/")) == 404
    assert refusal(api.get(f"{ANA}/search")) == 405
    assert refusal(api.post(f"{ANA}/memories", json={"text": "a" * 30_000})) == 413
    assert refusal(api.post(f"{ANA}/memories", content=iter([b" " * 15_000] * 2), headers=as_json)) == 413
    assert refusal(api.post("/v1/chat/completions", json={"messages": [said("Hello")]})) == 503
    assert memory.users() == []
    memory.profile = lambda user: 1 / 0
    assert refusal(api.get(f"{ANA}/profile")) == 500
    memory.close()
    assert refusal(api.get("/health")) == 503 and "m.db" not in api.get("/health").text


def test_no_argument_is_ignored(api, memory):
    fact = memory.add("I love tea", user="ana")
    for template, methods in ok(api.get("/openapi.json"))["paths"].items():
        if template.startswith("/v1") and not template.endswith(("/completions", "/models")):
            for method in methods:
                path = template.format(user="ana", id=fact.id, key="x", session="x")
                for extra in ({"params": {"dry_run": "true"}}, {"json": {"dry_run": True}}):
                    assert refusal(api.request(method, path, **extra)) == 400, (method, template, extra)
    assert memory.list(user="ana") == [fact]
    answer = api.post(f"{ANA}/search", json={"query": "tea", "top_k": 1})
    assert answer.json()["error"]["message"] == "top_k: There is no such argument. See /docs."


def test_a_route_has_the_name_and_the_arguments_of_its_method(api):
    schema = ok(api.get("/openapi.json"))
    operations = {each["operationId"]: each for methods in schema["paths"].values() for each in methods.values()}
    others = {"list_messages", "list_summaries", "learn_for_all", "rollback_for_all"}
    others |= {"preview_forget", "preview_forget_session"}  # one method, with a route for each of its targets
    for name, operation in operations.items():
        if name in others or operation["tags"] in (["proxy"], ["operations"]):
            continue
        taken = {parameter["name"] for parameter in operation.get("parameters", ())}
        if "requestBody" in operation:
            body = operation["requestBody"]["content"]["application/json"]["schema"]
            model = body.get("anyOf", [body])[0]["$ref"].rpartition("/")[2]
            taken |= schema["components"]["schemas"][model]["properties"].keys()
        own = inspect.signature(getattr(Memory, name)).parameters.keys() - {"self", "default"}
        assert taken - {"limit", "offset"} == own - {"limit", "offset"}, name


def test_other_host_names_are_refused(api):
    assert ok(api.get("/health", headers={"Host": "localhost:8000"})) == {"status": "ok"}
    for host in ("memory.test", "localhost.memory.test", "["):
        assert refusal(api.get("/health", headers={"Host": host})) == 400


def test_the_command_makes_a_private_key_that_outlasts_it(tmp_path):
    with commanded(key=None) as api:
        (file,) = (tmp_path / "data-home/jepa-memory").iterdir()
        key = file.read_text().strip()
        assert file.stat().st_mode & 0o777 == 0o600 and len(key) == 48
        for headers in ({}, bearer("wrong"), {"Origin": "https://memory.test"}, {"Origin": str(api.base_url)}):
            assert refusal(api.delete(ANA, headers=headers)) == 401
        ok(api.delete(ANA, headers=bearer(key)))
    assert Access.from_environment("127.0.0.1", []).keys == {key: None}


def test_servers_that_start_together_get_one_key():
    with ThreadPoolExecutor(16) as threads:
        started = list(threads.map(lambda _: Access.from_environment("127.0.0.1", []), range(16)))
    assert len({key for access in started for key in access.keys}) == 1


@pytest.mark.parametrize(("content", "mode"), [(b"hunter2", 0o644), (b"\n", 0o600), (b"hunter2\xff", 0o600)])
def test_an_exposed_or_damaged_key_file_is_refused(content, mode):
    file = Access.from_environment("127.0.0.1", []).key_file
    file.write_bytes(content)
    file.chmod(mode)
    with pytest.raises(InputError, match="Delete the file") as error:
        Access.from_environment("127.0.0.1", [])
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_is_shown_the_key(memory, monkeypatch, capsys, is_terminal):
    access = Access.from_environment("127.0.0.1", [])
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with listen("127.0.0.1", 0) as listener:
        run(create_app(memory, access), listener, access)
    printed = "".join(capsys.readouterr())
    assert str(access.key_file) in printed and "Authorization: Bearer" in printed
    assert (access.key_file.read_text().strip() in printed) == is_terminal


def test_every_route_checks_its_key(memory):
    with served(memory, KEYS) as api:
        paths = ok(api.get("/openapi.json"))["paths"]
        assert api.get("/", follow_redirects=True).url.path == "/docs" and api.get("/docs").status_code == 200
        for template in paths.keys() - {"/health"}:
            for method in paths[template]:
                path = template.format(user="ben", id="x", key="x", session="x")
                body = {"messages": [said("Hi")], "user": "ben"}
                for headers in ({}, bearer("wrong"), {"Authorization": "general-key"}):
                    assert refusal(api.request(method, path, headers=headers)) == 401
                if template not in ("/v1/models", "/v1/chat/completions"):  # these serve the key's own user
                    assert refusal(api.request(method, path, json=body, headers=bearer("anas-key"))) == 403, template
        ok(api.get(f"{ANA}/profile", headers=bearer("anas-key") | {"Host": "memory.test"}))
        ok(api.get("/v1/users/ben/profile", headers=bearer("general-key") | {"Host": "192.0.2.1:8000"}))
        assert refusal(api.get("/health", headers={"Host": "other.test"})) == 400
    assert "key" not in repr(KEYS)


def test_settings_that_would_expose_the_store_are_refused(monkeypatch):
    for host, names in [("0.0.0.0", []), ("", []), ("::", []), ("memory.test", []), ("127.0.0.1", ["memory.test"])]:
        with pytest.raises(InputError, match="JEPA_MEMORY_API_KEY"):
            Access.from_environment(host, names)
    for keys in ("hunter2", "hunter2==", "ana=hunter2,ben=hunter2", "ana=hunter2é"):
        monkeypatch.setenv("JEPA_MEMORY_USER_KEYS", keys)
        with pytest.raises(InputError) as error:
            Access.from_environment("127.0.0.1", [])
        assert "hunter2" not in str(error.value)
    monkeypatch.setenv("JEPA_MEMORY_USER_KEYS", "ana=a==, ben=b")
    assert Access.from_environment("0.0.0.0", []).keys == {"a==": "ana", "b": "ben"}


def test_metrics_count_routes_and_name_nobody(api):
    for path in (f"{ANA}/profile", f"{ANA}/profile", "/ana"):
        api.get(path)
    text = api.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    counts = {(s.labels["route"], s.labels["status"]): s.value for s in samples if s.name.endswith("requests_total")}
    assert counts["/v1/users/{user}/profile", "200"] == 2 and counts["other", "404"] == 1
    assert "ana" not in text


def test_the_command_keeps_concurrent_writes_and_stops_cleanly(tmp_path):
    (tmp_path / ".env").write_text("JEPA_MEMORY_API_KEY=general-key")
    with commanded(key=None) as api:
        assert refusal(api.get(f"{ANA}/memories")) == 401

        def write(number):
            body = {"messages": [said(f"note {number}")]}
            return ok(api.post(f"{ANA}/messages", json=body, headers=bearer("general-key")))["messages"][0]["id"]

        with ThreadPoolExecutor(16) as threads:
            written = set(threads.map(write, range(48)))
    assert not (tmp_path / "default.db-wal").exists()
    with Memory(llm=None) as memory:
        assert {message.id for message in memory.list(user="ana", kind="message")} == written


def test_a_port_in_use_is_one_line():
    with listen("127.0.0.1", 0) as taken:
        port = str(taken.getsockname()[1])
        result = commands.command("serve", "--port", port)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "--port" in result.stderr


@pytest.mark.parametrize(("command", "module", "extra"), [("serve", "fastapi", "server"), ("mcp", "mcp", "mcp")])
def test_a_missing_extra_names_its_install_command(command, module, extra):
    code = f"import sys; sys.modules[{module!r}] = None; from jepa_memory.interfaces.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", code, command], capture_output=True, text=True, input="")
    assert result.stderr.count("\n") == 1 and f'pip install ".[{extra}]"' in result.stderr


def test_two_servers_share_one_postgresql():
    with new_database() as url, commanded("--db", url) as one, commanded("--db", url) as other:
        fact = ok(one.post(f"{ANA}/memories", json={"text": "I live in Porto"}))
        assert texts(other.post(f"{ANA}/search", json={"query": "home"})) == ["I live in Porto"]
        ok(one.delete(f"{ANA}/memories/{fact['id']}"))
        assert texts(other.post(f"{ANA}/search", json={"query": "home"})) == []

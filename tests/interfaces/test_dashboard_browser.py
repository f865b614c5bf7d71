"""The real command, in real Chromium."""

import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from jepa_memory import Memory

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=leak.png> ![](leak.png) **ZZ** <b>ZZ</b> [ZZ](leak) :red[ZZ] $x$"
PATIENCE = 90_000


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    db = tmp_path_factory.mktemp("dashboard") / "memories.db"
    command = [sys.executable, "-m", "jepa_memory", "dashboard", "--db", db, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = re.search(r"http://(127\.0\.0\.1:\d+)(/\w+)/\?token=(\w+)", server.stdout.readline())
            yield link[1], link[2], link[3], db
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page


def test_only_its_own_pages_with_the_token_are_answered(served):
    address, base, token, _ = served
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="

    def answer(path, method="GET", **headers):
        with closing(HTTPConnection(address, timeout=60)) as connection:
            connection.request(method, base + path, headers=headers)
            return connection.getresponse()

    welcome = answer(f"/chat?token={token}&user=ana")
    assert (welcome.status, welcome.getheader("Location")) == (303, f"http://{address}{base}/chat?user=ana")
    assert "HttpOnly" in welcome.getheader("Set-Cookie")
    cookie = welcome.getheader("Set-Cookie").partition(";")[0]
    assert answer("/", Cookie=cookie).status == 200
    assert answer("/", Cookie=cookie, Host="elsewhere.invalid").status == 403
    assert answer("/_stcore/stream", Cookie=cookie, Origin=f"http://{address}", **upgrade).status == 101
    assert answer("/_stcore/stream", Cookie=cookie, Origin="http://localhost:1", **upgrade).status == 403
    for stale in ("", cookie[:-1], cookie + "é"):
        for path in ("/", "/memories", "/?token=", "/?token=%C3%A9", "/_stcore/health", "/_stcore/metrics", "/media/a"):
            assert answer(path, Cookie=stale).status == 403
        assert answer("/_stcore/upload_file/a/b", "PUT", Cookie=stale).status == 403
        assert answer("/_stcore/stream", Cookie=stale, Origin=f"http://{address}", **upgrade).status == 403


LEARNING = """
import sys, torch
from jepa_memory import Memory
from jepa_memory.interfaces.dashboard.server import serve
from jepa_memory.interfaces.dashboard.state import Dashboard

def learn(self, user):
    while True:
        torch.ones(200, 200) @ torch.ones(200, 200)

Memory.learn = learn
dashboard = Dashboard(sys.argv[1], user="ana", checkpoint="default")
dashboard.runs.start(dashboard.memory("default"), "ana")
serve(dashboard, 0)
"""


def test_ctrl_c_while_learning_stops_it_cleanly(tmp_path):
    command = [sys.executable, "-c", LEARNING, tmp_path / "memories.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
            with closing(HTTPConnection(address, timeout=60)) as connection:
                connection.request("GET", "/")
                connection.getresponse()
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
            assert "Learning was stopped" in server.stdout.read()
        finally:
            server.kill()


def test_another_server_on_the_machine_gets_neither_the_token_nor_the_path(served, page):
    address, base, token, _ = served
    heard = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_error(404)

    page.goto(f"http://{address}")
    assert base not in page.url + page.content()
    page.goto(f"http://{address}{base}/?token={token}")
    expect(page.get_by_role("link", name="Chat")).to_be_visible()
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{neighbour.server_port}/"
        page.evaluate("url => { location.href = url }", url)  # as a link would, with a Referer
        page.wait_for_url(url)
        neighbour.shutdown()
    assert heard and token not in str(heard) and base[1:] not in str(heard)


def test_a_visit_to_every_page(served, page):
    address, base, token, db = served
    strays = []

    def is_stray(url):
        return not url.startswith(f"http://{address}/") or "leak" in url.partition("?")[0]  # the query names the user

    page.route(is_stray, lambda route: (strays.append(route.request.url), route.abort()))
    main = page.get_by_test_id("stMain").or_(page.get_by_test_id("stAppScrollToBottomContainer"))

    def settle(awaited):
        expect(main).to_contain_text(awaited)
        expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        expect(page.get_by_test_id("stException")).to_have_count(0)
        expect(page.locator("img[src*=leak], a[href*=leak], .katex, :is(b, strong):text-is('ZZ')")).to_have_count(0)

    def visit(title, awaited):
        page.get_by_role("link", name=title).click()
        expect(page.get_by_role("heading", name=title)).to_be_visible()
        settle(awaited)

    def enter(box, text):
        box.fill(text)
        box.press("Enter")

    page.goto(f"http://{address}")
    expect(page.get_by_role("heading", name="The dashboard is locked")).to_be_visible()
    page.goto(f"http://{address}{base}/?token={token}")
    page.get_by_role("button", name="Load sample data").click()
    settle("With the predictor")
    page.locator("[class*=st-key-good-full] button:visible").last.click()
    settle("You marked it as needed")
    visit("Map", "Nearest to the prediction")  # the query comes along
    visit("Recall", "You marked it as needed")
    visit("Memories", "memories")
    page.get_by_role("button", name="Page 2").click()
    settle("I prefer night trains")
    enter(page.get_by_role("textbox", name="Search"), "e")  # matches enough to fill several pages
    settle("matches")
    expect(page.get_by_role("button", name="Page 1")).to_have_attribute("aria-current", "page")
    visit("Recall", "With the predictor")

    with Memory(db, llm=None) as memory:
        texts = [f"{fact} {MARKUP}" for fact in ("I love curry", "I play the cello", "I cycle to work")]
        memory.add_many(texts, user=MARKUP, category=MARKUP, tags=[MARKUP])
        page.reload()
        page.get_by_role("combobox", name="User").click()
        page.get_by_role("option", name=MARKUP).click()
        settle("Try a question")
        enter(page.get_by_role("textbox", name="Query"), "Suggest a dinner")
        settle(texts[0])
        visit("Map", "Nearest to the prediction")
        page.locator("svg .mark-symbol path").first.hover(force=True)
        expect(page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
        settle(MARKUP)
        visit("Chat", "No LLM")
        page.reload()
        settle(f"chatting as {MARKUP}.")
        enter(page.get_by_role("combobox", name="User"), "Zoe ")
        settle("chatting as Zoe.")
        page.reload()
        settle("chatting as Zoe.")
        page.get_by_role("combobox", name="User").click()
        page.get_by_role("option", name=MARKUP).click()
        settle(f"chatting as {MARKUP}.")
        enter(page.get_by_test_id("stChatInputTextArea"), f"I live in Porto. {MARKUP}")
        settle("stored")
        visit("Profile", "Porto")
        visit("Statistics", "Facts by category")
        visit("Learn", "0 labelled queries")
        page.get_by_role("button", name="Learn").click()
        settle("Not promoted")
        visit("Memories", "Sources")
        page.get_by_role("button", name=re.compile("Erase$")).click()
        settle("Cut from messages that stay")
        page.get_by_role("button", name="Erase for good").click()
        expect(main).not_to_contain_text("Porto")
        assert [fact.text for fact in memory.list(user=MARKUP)] == texts
    enter(page.get_by_role("combobox", name="Checkpoint"), MARKUP)
    settle("holds no checkpoint.json")
    assert strays == []  # which rules out usage statistics too


def test_a_long_message_and_its_confirmation_stay_in_view(served, page):
    address, base, token, db = served
    turns = [{"role": "user", "content": f"Note {turn}.\n" + "Otters eat fish.\n" * 60} for turn in range(12)]
    with Memory(db, llm=None) as memory:
        memory.observe(turns, user="reader", session="otters", extract=False)
        page.goto(f"http://{address}{base}/memories?token={token}&user=reader")
        expect(page.get_by_role("button", name="Page 2")).to_be_visible()
        page.locator("[class*=st-key-open-] button").nth(7).click()
        expect(page.locator("[class*=st-key-pane-detail]")).to_contain_text("turn 5 of 12")
        expect(page.get_by_role("heading", name="Memories")).to_be_in_viewport()
        page.get_by_role("button", name="Erase its session").click()
        expect(page.get_by_role("heading", name="Erase this session?")).to_be_in_viewport()
        expect(page.get_by_role("button", name="Erase for good")).to_be_in_viewport()
        memory.forget_user("reader")

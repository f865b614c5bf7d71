"""A scriptable OpenAI-compatible server on loopback.

    with LLMServer("Hello", {"facts": []}, status(401)) as server:
        server.llm().complete(...)   # or a subprocess with env=server.environment
        server.requests              # the JSON bodies received; server.headers has their headers

A reply is a text (streamed when the request asks for that), a dict or list (sent as JSON text), a `Raw`
response, or a function from the request's body to one of those. Replies are used in order and the last one
repeats. The client retries 408, 409, 429 and 5xx once, so one such failure uses two replies.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jepa_memory.llm import LLM


@dataclass
class Raw:
    parts: list  # texts to write, and numbers of seconds to pause between them
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


def status(code, message="Scripted failure", retry_after="0"):
    headers = {"Content-Type": "application/json"} | ({"Retry-After": retry_after} if retry_after else {})
    return Raw([json.dumps({"error": {"code": code, "message": message}})], code, headers)


def completion(text, finish_reason="stop", **more):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason, **more}
    return Raw([json.dumps({"model": "scripted", "choices": [choice]})])


def event(body):
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n"


def delta(text, finish_reason=None):
    return event({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}]})


def stream(*parts):
    return Raw(list(parts), headers={"Content-Type": "text/event-stream"})


def streamed(text):
    pieces = [delta(text[start : start + 3]) for start in range(0, len(text), 3)]
    usage = event({"choices": [], "usage": {"total_tokens": 1}})
    return stream(": OPENROUTER PROCESSING\n\n", *pieces, delta("", "stop"), usage, "data: [DONE]\n\n")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.answer(body, {name.lower(): value for name, value in self.headers.items()})
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in reply.parts:
                if isinstance(part, str):
                    self.wfile.write(part.encode())
                elif self.server.stopped.wait(part):
                    return

    def log_message(self, *_):
        pass


class LLMServer(ThreadingHTTPServer):
    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.environment = {"JEPA_MEMORY_LLM_BASE_URL": self.url, "JEPA_MEMORY_LLM_MODEL": "scripted"}
        self.requests, self.headers = [], []
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self.script(*replies)

    def script(self, *replies):
        self._replies = list(replies) or ["OK"]

    def llm(self, **options):
        return LLM(**{"base_url": self.url, "model": "scripted"} | options)

    def answer(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        if callable(reply):
            reply = reply(body)
        if isinstance(reply, Raw):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(reply)
        return streamed(text) if body.get("stream") else completion(text)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

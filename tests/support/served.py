"""The server on loopback, in this process or as the real command."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
import uvicorn

from jepa_memory.interfaces.server.access import Access
from jepa_memory.interfaces.server.app import create_app, listen

COMMAND = [sys.executable, "-m", "jepa_memory"]
KEY = "the-clients-key"


@contextmanager
def served(memory, access=None, **options):
    """Yields an HTTP client whose base URL is the server's. It sends the key, unless `access` is given."""
    app = create_app(memory, access or Access(keys={KEY: None}), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with _client(f"http://127.0.0.1:{listener.getsockname()[1]}", None if access else KEY) as client:
                client.get("/health").raise_for_status()
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def commanded(*arguments, key=KEY, **environment):
    """The same for the real command. With `key=None` it is given no key, and the client sends none."""
    if key:
        environment["JEPA_MEMORY_API_KEY"] = key
    command = [*COMMAND, "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.match(r"Serving on (\S+)", line)))
            with _client(url, key) as client:
                client.get("/health").raise_for_status()
                yield client
        finally:
            process.terminate()
            said = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in said, said


def _client(url, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx2.Client(base_url=url, headers=headers, timeout=300, trust_env=False)

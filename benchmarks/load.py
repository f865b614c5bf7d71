"""Concurrent clients against `jepa-memory serve` on loopback: errors, lost writes and searches a second.

    python benchmarks/load.py
    python benchmarks/load.py --servers 2 --db postgresql://...

Each client sends its next request as soon as the last is answered, to the servers in turn. One request in ten is a
write: a fact, or a message to extract from. The texts are the bundled, model-written ones. No LLM is used. The clients
share the machine with the servers. The benchmark's users have random names, and are erased at the end.
"""

import json
import os
import random
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from itertools import count
from typing import Any

import typer

from jepa_memory.datasets.registry import bundled_users

WRITE_EVERY = 10
KEY = secrets.token_hex(24)
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


class Connection(HTTPConnection):
    """The standard library's client, because it takes the least CPU away from the servers."""

    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=600)

    def text(self, method: str, path: str, body: Any = None) -> str:
        self.request(method, path, body and json.dumps(body).encode(), HEADERS)
        response = self.getresponse()
        text = response.read().decode()
        if response.status != 200:
            raise HTTPException(f"{response.status} {text}")
        return text

    def ask(self, method: str, user: str, path: str, body: Any = None) -> Any:
        return json.loads(self.text(method, f"/v1/users/{user}{path}", body))


@dataclass
class Tally:
    searches: list[float] = field(default_factory=list)  # seconds each
    written: list[tuple[str, str]] = field(default_factory=list)  # the user and id of each acknowledged write
    errors: list[str] = field(default_factory=list)


@contextmanager
def server(db: str, folder: str) -> Iterator[int]:
    unset = ("OPENROUTER_", "JEPA_MEMORY_LLM_", "JEPA_MEMORY_USER_KEYS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment |= {"JEPA_MEMORY_DB": db, "JEPA_MEMORY_API_KEY": KEY}
    command = [sys.executable, "-m", "jepa_memory", "serve", "--port", "0"]
    with (
        subprocess.Popen(command, env=environment, cwd=folder, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            for line in process.stderr or ():
                if found := re.match(r"Serving on http://127.0.0.1:(\d+)", line):
                    reader.submit(sys.stderr.writelines, process.stderr or ())
                    yield int(found[1])
                    return
                sys.stderr.write(line)
            sys.exit("The server did not start.")
        finally:
            process.terminate()


def client(
    seed: int, ports: list[int], users: list[str], facts: list[str], queries: list[str], end: float, tally: Tally
) -> None:
    chance, connections = random.Random(seed), [Connection(port) for port in ports]
    for number in count(seed):
        if (started := time.monotonic()) >= end:
            return
        connection, user = connections[number % len(ports)], chance.choice(users)
        try:
            if chance.randrange(WRITE_EVERY):
                if len(connection.ask("POST", user, "/search", {"query": chance.choice(queries)})["hits"]) != 5:
                    raise HTTPException("A search returned too few hits")
                tally.searches.append(time.monotonic() - started)
            elif chance.randrange(2):
                fact = connection.ask("POST", user, "/memories", {"text": chance.choice(facts)})
                tally.written.append((user, fact["id"]))
            else:
                body = {"messages": [{"role": "user", "content": chance.choice(facts)}], "session": f"client-{seed}"}
                seen = connection.ask("POST", user, "/messages", body)
                tally.written.append((user, seen["messages"][0]["id"]))
        except (OSError, HTTPException) as error:
            tally.errors.append(repr(error))
            connection.close()


def held(port: int, users: list[str]) -> set[tuple[str, str]]:
    connection, ids = Connection(port), set()
    for user in users:
        offset = 0
        while offset is not None:
            page = connection.ask("GET", user, f"/memories?kind=fact&kind=message&retired=true&offset={offset}")
            ids |= {(user, record["id"]) for record in page["items"]}
            offset = page["next_offset"]
    return ids


def cpu_seconds(ports: list[int]) -> float:
    """Zero on systems other than Linux."""
    metrics = "".join(Connection(port).text("GET", "/metrics") for port in ports)
    return sum(map(float, re.findall(r"^process_cpu_seconds_total (\S+)", metrics, re.MULTILINE)))


def main(
    clients: int = 32, seconds: float = 60, servers: int = 1, users: int = 8, facts: int = 500, db: str | None = None
) -> None:
    people = bundled_users("personas") + bundled_users("assistant")
    statements = sorted({memory.text for person in people for memory in person.memories})
    queries = [query.text for person in people for query in person.queries]
    names, tally = [f"load-{secrets.token_hex(6)}" for _ in range(users)], Tally()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        ports = [running.enter_context(server(db or f"{folder}/load.db", folder)) for _ in range(servers)]
        for seed, name in enumerate(names):
            running.callback(Connection(ports[0]).ask, "DELETE", name, "")
            texts = random.Random(seed).sample(statements, facts)
            Connection(ports[0]).ask("POST", name, "/memories/batch", {"texts": texts})
        cpu, started = cpu_seconds(ports), time.monotonic()
        with ThreadPoolExecutor(clients) as threads:
            shared = ports, names, statements, queries, started + seconds, tally
            list(threads.map(lambda seed: client(seed, *shared), range(clients)))
        elapsed, cpu = time.monotonic() - started, cpu_seconds(ports) - cpu
        lost = set(tally.written) - set.intersection(*(held(port, names) for port in ports))

    rate, percentiles = len(tally.searches) / elapsed, statistics.quantiles(tally.searches, n=100)
    print(f"{clients} clients, {servers} server(s), {users} users given {facts} facts each, {elapsed:.0f} s")
    print(f"searches a second  {rate:.0f}")
    print(f"search latency     {percentiles[49] * 1000:.0f} ms median, {percentiles[98] * 1000:.0f} ms p99")
    print(f"writes             {len(tally.written)}, of which lost {len(lost)}")
    print(f"errors             {len(tally.errors)}")
    print(f"server CPU         {cpu / (len(tally.searches) + len(tally.written)) * 1000:.1f} ms a request")
    for error, times in Counter(tally.errors).most_common(5):
        print(f"  {times} x {error}")
    raise typer.Exit(int(bool(lost or tally.errors)))


if __name__ == "__main__":
    typer.run(main)

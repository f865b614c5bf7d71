"""Peak memory and time of `jepa-memory import` on a generated ChatGPT export, and of importing it again.

    python benchmarks/big_import.py [--megabytes 500] [--messages 20000]

Encoding takes most of an import's time, so the export is mostly what is not encoded: metadata, tool output and
abandoned branches. The messages on the kept branches are short, and come from the fictional users in data/.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import typer

from jepa_memory.files import bundled

_KEPT = 8  # messages in a conversation
_START = 1_700_000_000


def sentences() -> Iterator[str]:
    users = map(json.loads, (bundled("data") / "personas.jsonl").read_text(encoding="utf-8").splitlines())
    return cycle([query["text"] for user in users for query in user["queries"]])


def conversation(number: int, said: Iterator[str], filler: str) -> dict[str, Any]:
    """Each exchange has a tool's output, an answer that was regenerated, and the one that was kept."""
    mapping: dict[str, Any] = {}

    def node(parent: str | None, role: str, text: str, **metadata: Any) -> str:
        id = f"{number}-{len(mapping)}"
        message = {
            "author": {"role": role},
            "create_time": _START + number * 3600 + len(mapping),
            "content": {"content_type": "text", "parts": [text]},
            "metadata": metadata,
        }
        mapping[id] = {"id": id, "parent": parent, "message": message}
        return id

    leaf = None
    results = [{"title": "A page", "snippet": filler[start : start + 200]} for start in range(0, len(filler), 240)]
    for _ in range(_KEPT // 2):
        tool = node(node(leaf, "user", next(said)), "tool", filler)
        node(tool, "assistant", filler)
        leaf = node(tool, "assistant", f"Here is an answer to question {number}.", search_results=results)
    return {"id": f"conversation-{number}", "current_node": leaf, "mapping": mapping}


def write_export(path: Path, megabytes: int, messages: int) -> int:
    count, said, chance = messages // _KEPT, sentences(), random.Random(0)
    words = " ".join(next(said) for _ in range(500)).split()
    length = megabytes * 10**6 // count // (3 * _KEPT // 2)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("conversations.json", "w", force_zip64=True) as file:
            for number in reversed(range(count)):  # newest first, as ChatGPT has them
                filler = " ".join(chance.choices(words, k=length // 3))[:length]
                file.write(b"[" if number == count - 1 else b",")
                file.write(json.dumps(conversation(number, said, filler)).encode())
            file.write(b"]")
        return archive.getinfo("conversations.json").file_size


def measure(export: Path, db: Path) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "jepa_memory", "import", str(export), "--db", str(db), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The import failed.")
    report, peak = json.loads(output), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"peak {peak / 1e6:.0f} MB, {time.perf_counter() - start:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of "
        f"CPU), added {report['added']}, skipped {report['skipped']}"
    )


def main(megabytes: int = 500, messages: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export, db = Path(folder, "export.zip"), Path(folder, "memories.db")
        print(f"{write_export(export, megabytes, messages) / 1e6:.0f} MB of JSON", flush=True)
        print("first: ", measure(export, db), flush=True)
        print("second:", measure(export, db))


if __name__ == "__main__":
    typer.run(main)

"""Lines on a terminal. Users' text stays text: it can hold no escape codes."""

import re
import sys

import typer

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return _CONTROL.sub("\ufffd", text.replace("\r", "")).encode(encoding, "replace").decode(encoding)


def say(text: str = "", *, colour: str | None = None, dim: bool = False, end: str = "\n") -> None:
    """Colour is dropped when the output is not a terminal."""
    text = printable(text)
    typer.echo((typer.style(text, fg=colour, dim=dim or None) if colour or dim else text) + end, nl=False)


def one_line(text: str, width: int | None = None) -> str:
    line = " ".join(text.split())
    return line[: width - 1] + "…" if width and len(line) > width else line


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"

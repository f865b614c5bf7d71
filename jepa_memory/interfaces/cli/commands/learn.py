"""The commands learn and rollback."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import jepa_memory
from jepa_memory.interfaces.cli.commands.options import Db, JsonReport, existing
from jepa_memory.terminal import say

Scope = Annotated[str | None, typer.Option("--user", "-u", help="For this user alone. Default: for everyone.")]


def learn(
    db: Db = None,
    user: Scope = None,
    label: Annotated[bool, typer.Option("--label", help="First have the LLM write and judge more pairs.")] = False,
    as_json: JsonReport = False,
) -> None:
    """Train on the logged pairs, and keep the result if it wins."""
    with jepa_memory.Memory(existing(db), llm=... if label else None) as memory:
        report = memory.learn(user=user, label=label)
    if as_json:
        say(json.dumps(asdict(report), indent=2))
        return
    say(f"{'Promoted' if report.promoted else 'Not promoted'}. {report.reason}")
    if report.before is not None:
        say(
            f"nDCG@10 on held-out pairs, of {report.pairs}: {report.before:.3f} → {report.after:.3f} "
            f"(90% interval of the gain: {report.low:+.3f} to {report.high:+.3f})\n"
            f"Change on the general set: {report.general:+.3f}"
        )


def rollback(db: Db = None, user: Scope = None) -> None:
    """Undo the latest promotion."""
    with jepa_memory.Memory(existing(db), llm=None) as memory:
        undone = memory.rollback(user=user)
    say("Rolled back the latest promotion." if undone else "There is no promotion to roll back.")

"""The commands that maintain a store or train its models, also while it is in use."""

import json
import sys
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import jepa_memory
from jepa_memory.errors import InputError
from jepa_memory.interfaces.cli.options import CheckpointName, Db, Json, JsonReport, existing
from jepa_memory.interfaces.names import checkpoint_named
from jepa_memory.settings import default_db
from jepa_memory.terminal import counted, say

if TYPE_CHECKING:
    from jepa_memory.admin.backup import Copied
    from jepa_memory.store import Database

_COLOURS = {"ok": "green", "note": "yellow", "failed": "red"}
Scope = Annotated[str | None, typer.Option("--user", "-u", help="For this user alone. Default: for everyone.")]
TO_HYDRA = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def doctor(db: Db = None, checkpoint: CheckpointName = "default", as_json: Json = False) -> None:
    """Check the store, encoder, checkpoint and LLM. Exits with 1 if one of them fails."""
    from jepa_memory.admin.doctor import examine

    findings = []
    for finding in examine(default_db() if db is None else db, checkpoint_named(checkpoint)):
        findings.append(finding)
        if not as_json:
            say(f"{finding.verdict:8}", colour=_COLOURS[finding.verdict], end="")
            say(f"{finding.part:12}{finding.text}")
    if as_json:
        typer.echo(json.dumps([asdict(finding) for finding in findings], indent=2))
    raise typer.Exit(any(finding.verdict == "failed" for finding in findings))


def backup(file: Annotated[str, typer.Argument(help="A new file, which --db can then open.")], db: Db = None) -> None:
    """Write the store as it is at this moment, in its own format, to a SQLite file."""
    from jepa_memory.admin.backup import backup_store

    with _open(db) as database:
        _report(backup_store(database, file))


def copy(
    target: Annotated[str, typer.Argument(help="A postgresql:// URL or a file that holds no memories yet.")],
    db: Db = None,
) -> None:
    """Copy the store into an empty one, as into PostgreSQL."""
    from jepa_memory.admin.backup import copy_store
    from jepa_memory.store import unchanged_store

    with _open(db) as database, closing(unchanged_store(database)) as store:
        _report(copy_store(store, target))


def reindex(encoder: Annotated[str, typer.Argument(help="A sentence-transformers model.")], db: Db = None) -> None:
    """Move the store to another encoder. If it is interrupted, run it again to resume."""
    from jepa_memory.admin.reindex import reindex_store
    from jepa_memory.encoders import EncoderSpec, load_encoder
    from jepa_memory.store import Store

    if not encoder.strip():
        raise InputError("The encoder's name is empty. Give a model such as all-MiniLM-L6-v2.")
    spec = EncoderSpec.named(encoder)
    with _open(db) as database:
        result = reindex_store(Store(database), load_encoder(spec), _progress)
    if result is None:
        say(f"The store already uses {spec}, and every record has its token codes.")
        return
    say(f"Embedded {counted(result.records, 'record')}. The store now uses {spec}: restart whatever has it open.")
    if result.checkpoints:
        say(f"Dropped {counted(result.checkpoints, 'promoted checkpoint')}. `jepa-memory learn` trains again.")


def _open(db: str | None) -> "closing[Database]":
    from jepa_memory.store import existing_database

    return closing(existing_database(default_db() if db is None else db))


def _report(copied: "Copied") -> None:
    say(f"Copied {counted(copied.records, 'record')} of {counted(copied.users, 'user')} to {copied.target}.")


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        typer.echo(f"{done:,} of {total:,} records\r", nl=False, err=True)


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
            f"(95% interval of the gain: {report.low:+.3f} to {report.high:+.3f})\n"
            f"Change on the general set: {report.general:+.3f}"
        )


def rollback(db: Db = None, user: Scope = None) -> None:
    """Undo the latest promotion."""
    with jepa_memory.Memory(existing(db), llm=None) as memory:
        undone = memory.rollback(user=user)
    say("Rolled back the latest promotion." if undone else "There is no promotion to roll back.")


def train(context: typer.Context) -> None:
    """Train a checkpoint, or sweep with -m."""
    from jepa_memory.experiments import entry

    sys.argv = [context.command_path, *context.args]
    entry.train()


def evaluate(context: typer.Context) -> None:
    """Compare the retrievers on held-out users."""
    from jepa_memory.experiments import entry

    sys.argv = [context.command_path, *context.args]
    entry.evaluate()

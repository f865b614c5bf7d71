"""Options that the commands share. Use each as `db: Db = None`, `user: User = DEFAULT_USER` and so on."""

from typing import Annotated

import typer

import jepa_memory
from jepa_memory.settings import default_db
from jepa_memory.terminal import printable

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="FILE|URL",
        help="A SQLite file or a postgresql:// URL. Default: JEPA_MEMORY_DB, or else a file in your data folder.",
        show_default=False,
    ),
]
User = Annotated[str, typer.Option("--user", "-u", envvar="JEPA_MEMORY_USER", help="Whose memories to use.")]
Json = Annotated[bool, typer.Option("--json", help="Print a JSON array.")]
JsonReport = Annotated[bool, typer.Option("--json", help="Print the report as a JSON object.")]
CheckpointName = Annotated[str, typer.Option("--checkpoint", help="A folder, a Hugging Face id, 'default' or 'none'.")]
EncoderName = Annotated[
    str | None,
    typer.Option("--encoder", help="A sentence-transformers model, for a new store.", show_default=False),
]
Log = Annotated[bool, typer.Option(help="Log what is recalled and used, for `learn`.")]
Retriever = Annotated[str, typer.Option("--retriever", help="raw, predictor, hybrid or full.")]


def existing(db: str | None) -> str:
    """The store's location, for commands that must not answer a misspelt path with a new, empty store."""
    from jepa_memory.store import existing_store

    location = default_db() if db is None else db
    existing_store(location).close()
    return location


def checkpoint_named(name: str) -> str | None:
    """What `Memory(checkpoint=)` takes for the value of --checkpoint."""
    return None if name.lower() == "none" else name


def open_memory(db: str | None, checkpoint: str | None, encoder: str | None = None) -> "jepa_memory.Memory":
    """Opens the store with no LLM."""
    return jepa_memory.Memory(db, checkpoint=checkpoint, encoder=encoder, llm=None)


def hint(text: str) -> None:
    typer.secho(printable(text), dim=True, err=True)

"""Options that the commands share. Use each as `db: Db = None`, `user: User = DEFAULT_USER` and so on."""

import json
from typing import Annotated, Any

import typer

import jepa_memory
from jepa_memory import checks
from jepa_memory.errors import InputError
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
Metadata = Annotated[
    list[str] | None,
    typer.Option("--metadata", metavar="KEY=VALUE", help="Its scope, such as project=shop. Repeat, or give JSON."),
]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="KEY=VALUE", help="Only records with this metadata. Repeat, or give JSON."),
]
Log = Annotated[bool, typer.Option(help="Log what is recalled and used, for `learn`.")]
Retriever = Annotated[str, typer.Option("--retriever", help="raw, predictor, hybrid or full.")]


def existing(db: str | None) -> str:
    """The store's location, for commands that must not answer a misspelt path with a new, empty store."""
    from jepa_memory.store import existing_store

    location = default_db() if db is None else db
    existing_store(location).close()
    return location


def entries(given: list[str] | None, option: str) -> dict[str, Any]:
    """Parse the values of --metadata or --where, each KEY=VALUE or a JSON object, into one dict."""
    found: dict[str, Any] = {}
    for written in given or ():
        key, sign, value = written.partition("=")
        if written.lstrip().startswith("{"):
            more = checks.json_object(written, f"The value of {option}")
        elif sign and key.strip():
            more = {key.strip(): _scalar(value.strip())}
        else:
            raise InputError(f"{option} needs a key and a value. Write it like {option} project=shop.")
        if twice := found.keys() & more.keys():
            raise InputError(f"{option} has the key {min(twice)!r} twice. Give one value for each key.")
        found |= more
    return found


def _scalar(written: str) -> Any:
    """42, true, null and "42" are read as JSON. What would not be written back the same, such as 1.10, is text."""
    try:
        value = json.loads(written)
        if isinstance(value, list | dict):  # refused later; as text it would match nothing, without saying why
            return value
        return value if json.dumps(value, ensure_ascii=False, allow_nan=False) == written else written
    except (ValueError, RecursionError):
        return written


def open_memory(db: str | None, checkpoint: str | None, encoder: str | None = None) -> "jepa_memory.Memory":
    """Opens the store with no LLM."""
    return jepa_memory.Memory(db, checkpoint=checkpoint, encoder=encoder, llm=None)


def hint(text: str) -> None:
    typer.secho(printable(text), dim=True, err=True)

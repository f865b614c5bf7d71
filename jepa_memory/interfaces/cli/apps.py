"""The commands that run until they are stopped: chat, dashboard, serve and mcp."""

import os
import signal
import sys
from contextlib import closing, redirect_stdout, suppress
from typing import Annotated

import typer

from jepa_memory.extras import needs
from jepa_memory.interfaces.cli.options import (
    CheckpointName,
    Db,
    EncoderName,
    Log,
    Retriever,
    User,
    entries,
)
from jepa_memory.interfaces.names import checkpoint_named
from jepa_memory.settings import DEFAULT_USER, MAX_BODY_MB


def chat(
    db: Db = None,
    user: User = DEFAULT_USER,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    system: Annotated[str | None, typer.Option(help="Your own system prompt.", show_default=False)] = None,
    max_tokens: Annotated[int, typer.Option(min=0, help="The prompt's budget for memory.")] = 800,
    retriever: Retriever = "full",
    log: Log = True,
) -> None:
    """Talk to an assistant that remembers. Piped input is read a message a line."""
    from jepa_memory.assistant import SYSTEM, Assistant, ChatLLM
    from jepa_memory.interfaces.cli.chat.loop import run
    from jepa_memory.interfaces.cli.chat.state import Chat
    from jepa_memory.memory import Memory

    llm = ChatLLM.from_environment()

    def open_memory(name: str) -> Memory:
        return Memory(db, checkpoint=checkpoint_named(name), encoder=encoder, llm=llm, log=log)

    assistant = Assistant(
        memory=open_memory(checkpoint),
        user=user,
        system=SYSTEM if system is None else system,
        max_tokens=max_tokens,
        retriever=retriever,
    )
    try:
        run(Chat(assistant=assistant, checkpoint=checkpoint, open_memory=open_memory))
    finally:
        assistant.memory.close()


def dashboard(
    db: Db = None,
    user: User = DEFAULT_USER,
    checkpoint: CheckpointName = "default",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")] = 8501,
) -> None:
    """Chat, compare recall, and browse the store in your browser."""
    with needs("dashboard"):
        from jepa_memory.interfaces.dashboard.server import serve
    from jepa_memory.interfaces.dashboard.state import Dashboard

    with closing(Dashboard(db, user=user, checkpoint=checkpoint)) as opened:
        serve(opened, port)


def serve(
    db: Db = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, set a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name by which clients reach this server. Repeatable; set a key.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            "--user",
            "-u",
            envvar="JEPA_MEMORY_USER",
            help="The user for proxy and MCP requests that name none. Without it they are refused.",
        ),
    ] = None,
    allow_model: Annotated[
        list[str] | None,
        typer.Option(help="A model that the proxy's clients may ask for, besides the server's own. Repeatable."),
    ] = None,
    max_tokens: Annotated[int, typer.Option(min=0, help="The proxy's budget for memory in a prompt.")] = 800,
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest request, in megabytes.")] = MAX_BODY_MB,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    log: Log = True,
) -> None:
    """Serve the REST API, an OpenAI-compatible proxy, and MCP over HTTP.

    The proxy gives any OpenAI client a memory. The key is JEPA_MEMORY_API_KEY, or else one kept in your data folder.
    """
    # Requests already run side by side. Thread pools inside each would spend the cores waiting for one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from jepa_memory.interfaces.server.access import Access
    from jepa_memory.interfaces.server.app import create_app, listen, run
    from jepa_memory.memory import Memory

    access = Access.from_environment(host, allow_host or ())
    models = [name.strip() for names in allow_model or () for name in names.split(",") if name.strip()]
    with (
        listen(host, port) as listener,
        Memory(db, checkpoint=checkpoint_named(checkpoint), encoder=encoder, log=log) as memory,
    ):
        app = create_app(
            memory, access, user=user, models=models, max_tokens=max_tokens, max_bytes=max_body_mb * 2**20, log=log
        )
        # uvicorn raises the signal again when it has stopped, and the store has yet to be closed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run(app, listener, access)


def mcp(
    db: Db = None,
    user: User = DEFAULT_USER,
    scope: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Limit the tools to this metadata. Repeat, or give JSON."),
    ] = None,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    log: Log = True,
) -> None:
    """Serve one user's memory to an MCP client, over stdio."""
    import asyncio

    with redirect_stdout(sys.stderr):  # standard output is the protocol's, and some libraries print as they load
        from jepa_memory.interfaces.mcp import serve
        from jepa_memory.interfaces.scope import read_scope
        from jepa_memory.interfaces.tools import MemoryTools
        from jepa_memory.memory import Memory

        pinned = read_scope(entries(scope, "--scope"), "--scope")
        memory = Memory(db, checkpoint=checkpoint_named(checkpoint), encoder=encoder, log=log)
    with memory:
        asyncio.run(serve(MemoryTools(memory, user=user, scope=pinned)))

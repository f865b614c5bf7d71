"""The commands that serve other programs."""

import os
import signal
import sys
from contextlib import redirect_stdout, suppress
from typing import Annotated

import typer

from jepa_memory.interfaces.cli.commands.options import (
    DEFAULT_USER,
    CheckpointName,
    Db,
    EncoderName,
    Log,
    User,
    checkpoint_named,
)


def serve(
    db: Db = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Beyond loopback it needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name by which clients reach this server. Repeatable; needs a key.")
    ] = None,
    user: Annotated[
        str, typer.Option("--user", "-u", envvar="JEPA_MEMORY_USER", help="The proxy's user, if a request names none.")
    ] = DEFAULT_USER,
    max_tokens: Annotated[int, typer.Option(min=0, help="The proxy's budget for memory in a prompt.")] = 800,
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest request, in megabytes.")] = 4,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    log: Log = True,
) -> None:
    """Serve the REST API and an OpenAI-compatible proxy.

    The proxy gives any OpenAI client a memory. The key is JEPA_MEMORY_API_KEY.
    """
    # Requests already run side by side. Thread pools inside each would spend the cores waiting for one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    from jepa_memory.interfaces.server.access import Access
    from jepa_memory.interfaces.server.app import create_app, listen, run
    from jepa_memory.memory import Memory

    access = Access.from_environment(host, allow_host or ())
    with (
        listen(host, port) as listener,
        Memory(db, checkpoint=checkpoint_named(checkpoint), encoder=encoder, log=log) as memory,
    ):
        app = create_app(memory, access, user=user, max_tokens=max_tokens, max_bytes=max_body_mb * 2**20, log=log)
        # uvicorn raises the signal again when it has stopped, and the store has yet to be closed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run(app, listener)


def mcp(
    db: Db = None,
    user: User = DEFAULT_USER,
    checkpoint: CheckpointName = "default",
    encoder: EncoderName = None,
    log: Log = True,
) -> None:
    """Serve one user's memory to an MCP client, over stdio."""
    import asyncio

    with redirect_stdout(sys.stderr):  # standard output is the protocol's, and some libraries print as they load
        from jepa_memory.interfaces.mcp import serve
        from jepa_memory.interfaces.tools import MemoryTools
        from jepa_memory.memory import Memory

        memory = Memory(db, checkpoint=checkpoint_named(checkpoint), encoder=encoder, log=log)
    with memory:
        asyncio.run(serve(MemoryTools(memory, user=user)))

"""The dashboard command."""

from contextlib import closing
from typing import Annotated

import typer

from jepa_memory.extras import needs
from jepa_memory.interfaces.cli.commands.options import DEFAULT_USER, CheckpointName, Db, User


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

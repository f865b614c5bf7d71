"""Names that the command line and the dashboard both take. `--help` imports this, so it stays light."""


def checkpoint_named(name: str) -> str | None:
    """What `Memory(checkpoint=)` takes for the value of --checkpoint."""
    return None if name.lower() == "none" else name

"""Libraries that only some users need."""

from collections.abc import Iterator
from contextlib import contextmanager

from jepa_memory.errors import JepaMemoryError


class MissingExtraError(JepaMemoryError, ImportError):
    """An optional library that is not installed."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional extra, so that its absence names the remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}, which is not installed. In the checkout, run: pip install ".[{extra}]"'
        ) from error

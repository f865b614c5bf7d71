"""Deliberate errors. Each message is one line that names the cause and the remedy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_QUOTED = 200  # characters of another library's error


class JepaMemoryError(Exception):
    """The base of every error that this library raises on purpose."""


class InputError(JepaMemoryError, ValueError):
    """An argument, setting or file that cannot be used as it is."""


class NotFoundError(JepaMemoryError, LookupError):
    """An id that names none of this user's records."""


class StoreError(JepaMemoryError):
    """A store that cannot be opened, read or written."""


class CheckpointError(JepaMemoryError):
    """A checkpoint that is missing, damaged or made for another encoder."""


class DownloadError(JepaMemoryError):
    """A model or data set that could not be fetched."""


class LLMError(JepaMemoryError):
    """An LLM that could not be reached, or whose answer cannot be used."""

    def __init__(
        self, message: str, status: int | None = None, *, retry_after: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status  # the HTTP status that it answered with, if it did
        self.retry_after = retry_after  # its Retry-After header: seconds, or a date
        self.code = code  # OpenAI's name for the cause, such as context_length_exceeded


class TrainingError(JepaMemoryError):
    """A training run that produced nothing usable."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return line if len(line) <= _QUOTED else line[:_QUOTED] + "…"


def first_problem(error: "ValidationError") -> str:
    """Where and why validation failed, without the value, which may be private."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    why = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {why}" if where else why

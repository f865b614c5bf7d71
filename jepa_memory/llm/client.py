"""The connection to a chat model. Every failure leaves here as an LLMError."""

import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from dotenv import dotenv_values

from jepa_memory.errors import InputError, LLMError
from jepa_memory.files import read_text
from jepa_memory.llm.replies import events, failure, parse_json, parsed, texts

if TYPE_CHECKING:
    import openai

Messages = Sequence[Mapping[str, str]]

OPENROUTER = "https://openrouter.ai/api/v1"
DEFAULT_MODEL = "~google/gemini-flash-latest"  # an alias, because numbered Gemini models are retired within months
_VARIABLES = ("JEPA_MEMORY_LLM_BASE_URL", "JEPA_MEMORY_LLM_MODEL", "JEPA_MEMORY_LLM_API_KEY", "JEPA_MEMORY_LLM_TIMEOUT")
_TIMEOUT = 30.0
_LONGEST_WAIT = 3.0  # somebody is waiting for the reply, and every caller has a fallback


class LLM:
    """A chat model on any OpenAI-compatible server. The address has no default, so a key goes only where it is sent.

    `timeout` is the longest wait, in seconds, for a whole answer or for the next piece of a stream.
    """

    def __init__(self, *, base_url: str, model: str, api_key: str | None = None, timeout: float = _TIMEOUT) -> None:
        if not (isinstance(base_url, str) and isinstance(model, str) and isinstance(api_key, str | None)):
            raise InputError("The LLM's base_url, model and api_key must be strings.")
        self.base_url = base_url.strip().rstrip("/")
        self.host = _host(self.base_url)
        self.model = model
        self.timeout = timeout
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The LLM's API key holds a character that no key has. Copy it again.")
        if not (isinstance(timeout, int | float) and 0 < timeout <= 86400):
            raise InputError("The LLM's timeout must be a positive number of seconds, at most a day.")

    @classmethod
    def from_environment(cls) -> "LLM | None":
        """From the variables, or else from ./.env. None when neither names a key or an address."""
        values = environment()
        base_url, model, key, timeout = ((values.get(name) or "").strip() for name in _VARIABLES)
        if base_url.rstrip("/") == OPENROUTER:
            key = key or values.get("OPENROUTER_API_KEY") or ""
        elif not base_url:
            # Each key goes only to the address that it was set for.
            if not (key := (values.get("OPENROUTER_API_KEY") or "").strip()):
                return None
        elif not model:
            raise InputError("JEPA_MEMORY_LLM_BASE_URL is set without a model. Set JEPA_MEMORY_LLM_MODEL too.")
        try:
            seconds = float(timeout or _TIMEOUT)
        except ValueError:
            raise InputError("JEPA_MEMORY_LLM_TIMEOUT is not a number. Set it in seconds, such as 60.") from None
        return cls(base_url=base_url or OPENROUTER, model=model or DEFAULT_MODEL, api_key=key, timeout=seconds)

    def __repr__(self) -> str:
        return f"LLM({self.model} at {self.host})"

    def complete(self, messages: Messages) -> str:
        """The text of the reply to messages in OpenAI's form."""
        return "".join(self._ask(messages, {})).strip()

    def stream(self, messages: Messages) -> Iterator[str]:
        return self._ask(messages, {"stream": True})

    def json(self, messages: Messages, schema: dict[str, Any]) -> Any:
        """Parsed but not validated: servers differ in how far they enforce a schema."""
        options: dict[str, Any] = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        }
        if self.base_url == OPENROUTER:
            options["extra_body"] = {"provider": {"require_parameters": True}}
        return parse_json("".join(self._ask(messages, options)))

    def relay(self, request: Mapping[str, Any]) -> Generator[dict[str, Any], None, None]:
        """Another client's request, with our model and key: the completion, or its chunks. It does its own retrying."""
        with self._explained(), closing(self._payloads([], {"extra_body": {**request, "model": self.model}})) as body:
            yield from map(parsed, body)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        return openai.OpenAI(
            base_url=self.base_url,
            api_key=self._key or "none",  # left empty, the SDK would send OPENAI_API_KEY to this address
            timeout=openai.Timeout(self.timeout, connect=min(self.timeout, 5)),
            max_retries=0,  # the SDK would wait up to two minutes
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
        )

    def _ask(self, messages: Messages, options: dict[str, Any]) -> Iterator[str]:
        import openai

        if "gemini" in self.model:
            options = options | {"reasoning_effort": "low"}  # thinking cannot be turned off, and delays the reply
        with self._explained():
            try:
                yield from self._request(messages, options)
            except openai.APIStatusError as error:
                if (wait := _wait(error)) is None:
                    raise
                time.sleep(wait)
                yield from self._request(messages, options)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a body that breaks off raises the transport's errors, not the SDK's
            line = str(explained := self._explain(error))
            raise LLMError(line.replace(self._key, "[key]") if len(self._key) > 7 else line, explained.status) from None

    def _request(self, messages: Messages, options: dict[str, Any]) -> Iterator[str]:
        with closing(self._payloads(messages, options)) as payloads:
            yield from filter(None, texts(payloads))

    def _payloads(self, messages: Messages, options: dict[str, Any]) -> Generator[bytes, None, None]:
        # The body is read here because keep-alive bytes reset the SDK's timeout, and it hides them.
        deadline = time.monotonic() + self.timeout

        def in_time(chunks: Iterator[bytes]) -> Iterator[bytes]:
            for chunk in chunks:
                if time.monotonic() > deadline:
                    raise TimeoutError
                yield chunk

        create: Any = self._client.chat.completions.with_streaming_response.create
        with create(model=self.model, messages=[dict(message) for message in messages], **options) as response:
            for payload in events(in_time(response.iter_bytes())):
                yield payload
                deadline = time.monotonic() + self.timeout

    def _explain(self, error: Exception) -> LLMError:
        import openai

        if isinstance(error, LLMError):
            return error
        if isinstance(error, openai.APIStatusError):
            return failure(error.body, error.status_code)
        if "Timeout" in type(error).__name__:
            return LLMError(
                f"The LLM at {self.host} did not answer in {self.timeout:g} s. "
                "Try again, or raise JEPA_MEMORY_LLM_TIMEOUT."
            )
        if isinstance(error, openai.APIConnectionError):
            return LLMError(f"Cannot reach the LLM at {self.host}. Check the connection, and that its server runs.")
        return LLMError(f"The exchange with the LLM at {self.host} broke off ({type(error).__name__}). Try again.")


def _wait(error: "openai.APIStatusError") -> float | None:
    """Seconds until the one retry, or None when there is to be none."""
    status, asked = error.status_code, error.response.headers.get("retry-after")
    if not (status in (408, 409, 429) or status >= 500 or (status == 402 and asked)):
        return None
    try:
        seconds = float(asked or 0.3)
    except ValueError:
        return None
    return seconds if 0 <= seconds <= _LONGEST_WAIT else None


def _host(base_url: str) -> str:
    """The part of the address that is safe to show."""
    try:
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    raise InputError("The LLM's base URL is not a web address. Write it like http://localhost:11434/v1.")


def environment() -> dict[str, str | None]:
    """The variables, and for those that are not set, ./.env."""
    return _dotenv() | dict(os.environ)


def _dotenv() -> dict[str, str | None]:
    if not (path := Path(".env")).is_file():
        return {}
    # Without interpolation, a .env in somebody else's folder cannot copy this shell's keys into its own address.
    return dotenv_values(stream=StringIO(read_text(path)), interpolate=False)

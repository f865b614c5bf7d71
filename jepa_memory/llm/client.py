"""A chat model and its settings. Every failure leaves here as an LLMError."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from json import JSONDecodeError, dumps
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from dotenv import dotenv_values

from jepa_memory.errors import InputError, LLMError
from jepa_memory.llm.replies import (
    EMPTY,
    NOT_A_COMPLETION,
    TOO_LONG,
    after_reasoning,
    checked,
    failure,
    parse_json,
    texts,
    without_reasoning,
)

if TYPE_CHECKING:
    import openai

Messages = Sequence[Mapping[str, str]]

OPENROUTER = "https://openrouter.ai/api/v1"
DEFAULT_MODEL = "~google/gemini-flash-latest"  # an alias, because numbered Gemini models are retired within months
_VARIABLES = ("JEPA_MEMORY_LLM_BASE_URL", "JEPA_MEMORY_LLM_MODEL", "JEPA_MEMORY_LLM_API_KEY", "JEPA_MEMORY_LLM_TIMEOUT")
_TIMEOUT = 30.0


class LLM:
    """A chat model on any OpenAI-compatible server. The address has no default, so a key goes only where it is sent.

    `timeout` is the longest wait, in seconds, for a whole answer with its retry, or for a stream's next piece.
    """

    def __init__(self, *, base_url: str, model: str, api_key: str | None = None, timeout: float = _TIMEOUT) -> None:
        if not (isinstance(base_url, str) and isinstance(model, str) and isinstance(api_key, str | None)):
            raise InputError("The LLM's base_url, model and api_key must be strings.")
        self.base_url = base_url.strip().rstrip("/")
        self.host = _host(self.base_url)
        self.model = model
        self.timeout = timeout
        self._takes_schema = True
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The LLM's API key holds a character that no key has. Copy it again.")
        if not (isinstance(timeout, int | float) and 0 < timeout <= 86400):
            raise InputError("The LLM's timeout must be a positive number of seconds, at most a day.")

    @classmethod
    def from_environment(cls) -> "LLM | None":
        """Reads the settings from the variables, or else from ./.env. None when neither names a key or an address."""
        values = environment()
        base_url, model, key, timeout = ((values.get(name) or "").strip() for name in _VARIABLES)
        if base_url.rstrip("/") == OPENROUTER:
            key = key or values.get("OPENROUTER_API_KEY") or ""
        elif not base_url:
            # Each key goes only to the address that it was set for.
            key = (values.get("OPENROUTER_API_KEY") or "").strip()
            if not key:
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
        return self._answer(messages, {})

    def stream(self, messages: Messages) -> Iterator[str]:
        """Yields the reply in pieces."""
        with closing(self._ask(messages, {"stream": True})) as pieces:
            yield from after_reasoning(pieces)

    def json(self, messages: Messages, schema: dict[str, Any]) -> Any:
        """Asks for JSON of a schema. The answer is not validated: servers differ in how far they enforce one."""
        if self._takes_schema:
            named = {"name": "answer", "strict": True, "schema": schema}
            try:
                return self._json(messages, {"type": "json_schema", "json_schema": named})
            except LLMError as error:
                if error.status not in (400, 422) or error.code == TOO_LONG:
                    raise
        answer = self._json(_with_schema(messages, schema), {"type": "json_object"})
        self._takes_schema = False  # only now is it known that the schema was the cause
        return answer

    def relay(self, request: Mapping[str, Any]) -> Generator[dict[str, Any], None, None]:
        """Sends another client's request with our key, and yields the completion or its chunks."""
        # That client does its own retrying.
        return self._send({"messages": [], "extra_body": {"model": self.model, **request}}, retry=False)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        from jepa_memory.llm.connection import connect

        return connect(self.base_url, self._key)

    def _json(self, messages: Messages, form: dict[str, Any]) -> Any:
        options: dict[str, Any] = {"response_format": form}
        if self.base_url == OPENROUTER:
            options["extra_body"] = {"provider": {"require_parameters": True}}
        return parse_json(self._answer(messages, options))

    def _answer(self, messages: Messages, options: dict[str, Any]) -> str:
        answer = without_reasoning("".join(self._ask(messages, options))).strip()
        if not answer:
            raise LLMError(EMPTY)
        return answer

    def _ask(self, messages: Messages, options: dict[str, Any]) -> Generator[str, None, None]:
        if "gemini" in self.model:
            options = options | {"reasoning_effort": "low"}  # thinking cannot be turned off, and delays the reply
        with closing(self._send({"messages": list(map(dict, messages)), **options})) as bodies:
            try:
                yield from filter(None, texts(bodies))
            except LLMError as error:
                raise self._without_key(error) from None

    def _send(self, request: dict[str, Any], *, retry: bool = True) -> Generator[dict[str, Any], None, None]:
        from jepa_memory.llm.connection import bodies

        try:
            client = self._client if retry else self._client.with_options(max_retries=0)
            with closing(bodies(client, self.timeout, {"model": self.model, **request})) as answer:
                yield from map(checked, answer)
        except Exception as error:  # a body that breaks off raises the transport's errors, not the SDK's
            raise self._without_key(self._explain(error)) from None

    def _without_key(self, error: LLMError) -> LLMError:
        if len(self._key) <= 7:
            return error
        message = str(error).replace(self._key, "[key]")
        return LLMError(message, error.status, retry_after=error.retry_after, code=error.code)

    def _explain(self, error: Exception) -> LLMError:
        import openai

        if isinstance(error, LLMError):
            return error
        if isinstance(error, openai.APIStatusError):
            return failure(error.body, error.status_code, error.response.headers.get("retry-after"))
        if "Timeout" in type(error).__name__:
            return LLMError(
                f"The LLM at {self.host} did not answer in {self.timeout:g} s. "
                "Try again, or raise JEPA_MEMORY_LLM_TIMEOUT."
            )
        if isinstance(error, openai.APIConnectionError):
            return LLMError(f"Cannot reach the LLM at {self.host}. Check the connection, and that its server runs.")
        if isinstance(error, openai.APIError):  # an error in the middle of a stream
            return failure(error.body)
        if isinstance(error, JSONDecodeError):
            return LLMError(NOT_A_COMPLETION)
        return LLMError(f"The exchange with the LLM at {self.host} broke off ({type(error).__name__}). Try again.")


def _with_schema(messages: Messages, schema: dict[str, Any]) -> Messages:
    """Adds the schema to the system message, as some chat templates allow only one."""
    instruction = f"Answer with one JSON object that fits this JSON Schema: {dumps(schema)}"
    if messages and messages[0]["role"] == "system":
        instruction = f"{messages[0]['content']}\n\n{instruction}"
        messages = messages[1:]
    return [{"role": "system", "content": instruction}, *messages]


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
    """Reads the variables, and ./.env for those that are not set."""
    try:
        # Without interpolation, a .env in somebody else's folder cannot copy this shell's keys into its own address.
        return dotenv_values(".env", interpolate=False) | dict(os.environ)
    except (OSError, UnicodeError) as error:
        raise InputError("Cannot read ./.env. Save it as UTF-8, and check its permissions.") from error

"""Reads a chat completion's body. Errors, blank answers and cut text can all come with status 200."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from jepa_memory.errors import LLMError
from jepa_memory.text.secrets import mask

NOT_A_COMPLETION = (
    "The LLM's answer is not a chat completion. "
    "Check that JEPA_MEMORY_LLM_BASE_URL is an OpenAI-compatible API; most end in /v1."
)
EMPTY = "The LLM's answer was empty. Try again, or choose another model."
TOO_LONG = "context_length_exceeded"
_REMEDIES = {
    400: "Check the model's name (JEPA_MEMORY_LLM_MODEL) and that the prompt fits its window.",
    401: "Check the API key.",
    402: "Add credits to the account.",
    403: "The request was blocked: check the key's permissions.",
    404: "The model may be retired: check JEPA_MEMORY_LLM_MODEL and the base URL.",
    429: "That is its rate limit: try again shortly.",
}
_UNFINISHED = {
    "length": "The LLM reached its output limit, so its answer is cut. Raise the limit, or ask for less.",
    "content_filter": "The LLM's provider filtered the answer. Reword the message.",
    "error": "The LLM failed in the middle of its answer. Try again.",
}
_OVERFLOW = re.compile(  # as OpenAI, llama.cpp, vLLM and OpenRouter, Anthropic and Gemini put it
    "context_length_exceeded|exceed_context_size|maximum context length|prompt is too long|input token count.*exceeds"
)
_OPEN, _CLOSE = "<think>", "</think>"
_REASONING = re.compile(
    r"""  ```.*?``` | `[^`\n]*` | (?<!\\)"(?:[^"\\\n]|\\.)*"  # a tag in code or in a string is text,
        | (?<=\S[ ]) </?think> (?=[ .,…])                    # and so is one that a sentence names
        | (?P<block> <think> .*? (?:</think>\s*|\Z) )
        | (?P<close> </think> )""",
    re.VERBOSE | re.DOTALL,
)


def failure(error: Any, status: int | None = None, retry_after: str | None = None) -> LLMError:
    """Turns an error body into one line."""
    fields = _fields(error)
    code = fields.get("code")
    if status is None and isinstance(code, int):
        status = code
    detail = ": ".join(filter(None, [_message(fields), _provider_message(fields)]))
    remedy = _REMEDIES.get(status or 0, "Try again later.")
    if _OVERFLOW.search(f"{code} {fields.get('type')} {detail}"):
        code, remedy = TOO_LONG, "Send less text, or choose a model with a larger window."
    if not (isinstance(code, str) and re.fullmatch("[a-z_]{1,64}", code)):
        code = None
    if not re.fullmatch("[ -~]{1,40}", retry_after or ""):
        retry_after = None
    cause = f"The LLM answered {status or 'with an error'}" + (f" ({_short(detail)})" if detail else "")
    return LLMError(f"{cause}. {remedy}", status, retry_after=retry_after, code=code)


def _fields(error: Any) -> dict[str, Any]:
    if isinstance(error, list) and error:  # Gemini wraps it in an array
        return _fields(error[0])
    if not isinstance(error, dict):
        return {"message": error}
    return _fields(error["error"]) if "error" in error else error


def _message(fields: dict[str, Any]) -> str:
    message = fields.get("message")
    if not isinstance(message, str) or message.lstrip().startswith("<"):
        return ""
    return " ".join("".join(c if c.isprintable() else " " for c in message).split()).rstrip(".")


def _provider_message(fields: dict[str, Any]) -> str:
    """Reads the provider's own error, which OpenRouter passes on. It can echo a key that is not ours."""
    metadata = fields.get("metadata")
    raw: Any = metadata.get("raw") if isinstance(metadata, dict) else None
    with suppress(TypeError, ValueError, RecursionError):
        raw = json.loads(raw)
    return mask(_message(_fields(raw)))


def _short(detail: str) -> str:
    """Shorten between words, since half of an echoed key would escape its redaction."""
    return detail if len(detail) <= 160 else detail[:160].rpartition(" ")[0] + "…"


def texts(bodies: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Yields the text of a completion or of each chunk. Raises unless they add up to a finished answer."""
    finished = said = False
    for body in bodies:
        choice = _choice(body)
        message = choice.get("delta") or choice.get("message")
        content = message.get("content") if isinstance(message, dict) else None
        text = content.encode(errors="replace").decode() if isinstance(content, str) else ""  # lone surrogates
        if choice.get("error"):
            raise failure(choice["error"])
        said = said or bool(text.strip())
        yield text
        reason = str(choice.get("finish_reason") or "")
        if reason in _UNFINISHED:
            raise LLMError(_UNFINISHED[reason])
        finished = finished or bool(reason) or ("message" in choice and "delta" not in choice)
    if not finished:
        raise LLMError("The LLM stopped before its answer was finished. Try again.")
    if not said:
        raise LLMError(EMPTY)


def without_reasoning(text: str) -> str:
    """Removes a model's <think> blocks, also one that was cut off, or that the chat template opened for it."""
    if _OPEN not in text and _CLOSE not in text:
        return text
    for part in _REASONING.finditer(text.partition(_OPEN)[0]):
        if part["close"]:
            text = text[part.end() :]
            break
    return _REASONING.sub(lambda part: "" if part["block"] else part[0], text).strip()


def after_reasoning(pieces: Iterator[str]) -> Iterator[str]:
    """Yields a stream without the <think> blocks that open it. Any other is left whole for `without_reasoning`."""
    held = ""
    for piece in pieces:
        held = (held + piece).lstrip()
        while held.startswith(_OPEN) and _CLOSE in held:
            held = held.partition(_CLOSE)[2].lstrip()
        if not (held.startswith(_OPEN) or _OPEN.startswith(held)):
            break
    if not held or held.startswith(_OPEN):
        raise LLMError(EMPTY)
    yield held
    yield from pieces


def checked(body: Any) -> dict[str, Any]:
    """Returns a completion or a chunk of one, and raises for anything else."""
    if not isinstance(body, dict):
        raise LLMError(NOT_A_COMPLETION)
    if body.get("error"):
        raise failure(body)
    return body


def _choice(body: dict[str, Any]) -> dict[str, Any]:
    choices = body.get("choices")  # the usage chunk has none
    return choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}


def parse_json(text: str) -> Any:
    """Finds the JSON in a reply. Models wrap it in a fence or a sentence even when given a schema."""
    starts = sorted(found for found in (text.find("{"), text.find("[")) if found >= 0)
    try:
        if not starts:
            return json.loads(text)
        return json.JSONDecoder().raw_decode(text, starts[0])[0]
    except (ValueError, RecursionError):
        raise LLMError("The LLM's answer is not valid JSON. Choose a model with structured output.") from None

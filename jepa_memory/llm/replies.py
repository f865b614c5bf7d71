"""Reads a chat completion's body. Status 200 proves nothing: errors, blanks and cut text all come with it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from jepa_memory.errors import LLMError

NOT_A_COMPLETION = (
    "The LLM's answer is not a chat completion. "
    "Check that JEPA_MEMORY_LLM_BASE_URL is an OpenAI-compatible API; most end in /v1."
)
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


def failure(error: Any, status: int | None = None) -> LLMError:
    """Turns an error body into one line."""
    if isinstance(error, list) and error:  # Gemini wraps it in an array
        return failure(error[0], status)
    if isinstance(error, dict):
        if "error" in error:
            return failure(error["error"], status)
        if status is None and isinstance(error.get("code"), int):
            status = error["code"]
        error = error.get("message")
    words = error if isinstance(error, str) and not error.lstrip().startswith("<") else ""
    detail = " ".join("".join(c if c.isprintable() else " " for c in words).split()).rstrip(".")
    cause = f"The LLM answered {status or 'with an error'}" + (f" ({_short(detail)})" if detail else "")
    return LLMError(f"{cause}. {_REMEDIES.get(status or 0, 'Try again later.')}", status)


def _short(detail: str) -> str:
    # Cut between words: half of an echoed key would escape its redaction.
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
        raise LLMError("The LLM's answer was empty. Try again, or choose another model.")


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
        return json.JSONDecoder().raw_decode(text, starts[0])[0] if starts else json.loads(text)
    except (ValueError, RecursionError):
        raise LLMError("The LLM's answer is not valid JSON. Choose a model with structured output.") from None

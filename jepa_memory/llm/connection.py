"""Sends one request through the openai SDK, under a deadline that covers its retry and its keep-alive bytes."""

import time
from collections.abc import Generator, Iterator
from contextvars import ContextVar
from typing import Any

import httpx2
import openai

_LONGEST_WAIT = 3.0  # seconds before a retry: somebody is waiting for the reply, and every caller has a fallback
_DEADLINE = ContextVar[float]("deadline")


def connect(base_url: str, key: str) -> openai.OpenAI:
    return openai.OpenAI(
        base_url=base_url,
        api_key=key or "none",  # left empty, the SDK would send OPENAI_API_KEY to this address
        max_retries=1,
        default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [_limit_attempt], "response": [_limit_wait]}),
    )


def bodies(client: openai.OpenAI, timeout: float, request: dict[str, Any]) -> Generator[Any, None, None]:
    """Yields the completion, or each of its chunks, as JSON. Each has `timeout` seconds to arrive."""
    deadline = time.monotonic() + timeout
    _DEADLINE.set(deadline)
    with client.chat.completions.with_streaming_response.create(**request) as answer:
        response = answer.http_response
        response.stream = timed = _Timed(response.stream, deadline)
        # A server may stream when it was not asked to, or the reverse, or leave its stream unlabelled.
        kind = response.headers.get("content-type", "")
        asked = (request | request.get("extra_body", {})).get("stream")
        if "event-stream" not in kind and (not asked or "json" in kind or "html" in kind):
            yield answer.json()
            return
        try:
            for chunk in openai.Stream(cast_to=object, response=response, client=client):
                yield chunk
                timed.deadline = time.monotonic() + timeout
        except openai.APIConnectionError as error:  # the server was reached, so this is not the SDK's failed connection
            raise error.__cause__ or error from None


class _Timed(httpx2.SyncByteStream):
    """A body that ends at a deadline. The SDK's own timeout starts again with every keep-alive byte."""

    def __init__(self, stream: Any, deadline: float) -> None:
        self._stream = stream
        self.deadline = deadline

    def __iter__(self) -> Iterator[bytes]:
        for data in self._stream:
            _time_left(self.deadline)
            yield data

    def close(self) -> None:
        self._stream.close()


def _time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def _limit_attempt(request: httpx2.Request) -> None:
    left = _time_left(_DEADLINE.get())
    request.extensions["timeout"] = httpx2.Timeout(left, connect=min(left, 5)).as_dict()


def _limit_wait(response: httpx2.Response) -> None:
    """Declines a retry after a long wait. The SDK would sleep for up to two minutes."""
    headers = response.headers
    try:
        wait = max(float(headers.get("retry-after", 0)), float(headers.get("retry-after-ms", 0)) / 1000)
    except ValueError:  # a date
        wait = float("inf")
    if wait > min(_LONGEST_WAIT, _DEADLINE.get() - time.monotonic()):
        headers["x-should-retry"] = "false"

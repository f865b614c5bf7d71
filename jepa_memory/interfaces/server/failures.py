"""Every error in one JSON form, which is OpenAI's, so that its clients show the message."""

import json
import logging
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jepa_memory.errors import InputError, JepaMemoryError, LLMError, NotFoundError, StoreError

_STATUSES = {InputError: 400, NotFoundError: 404, LLMError: 502, StoreError: 503}
_CLIENTS_OWN = (400, 413, 422, 429)  # the LLM's other refusals are about the server's key or model
_ROUTING = {404: "There is no such route. See /docs.", 405: "This route does not take that method. See /docs."}

logger = logging.getLogger("jepa_memory")


def json_response(body: Any, status: int = 200, headers: Any = None) -> Response:
    """In ASCII, as JSON that is passed on may hold half a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(body), status, headers, "application/json")


def error_body(error: Exception) -> dict[str, Any]:
    status, message = _explained(error)
    kind = "too_large" if status == 413 else HTTPStatus(status).name.lower()  # Python 3.13 renamed that one
    return {"error": {"code": status, "type": kind, "message": message}}


def error_response(error: Exception) -> Response:
    body = error_body(error)
    return json_response(body, body["error"]["code"], getattr(error, "headers", None))


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        by_router = error.detail == HTTPStatus(error.status_code).phrase
        return error.status_code, _ROUTING.get(error.status_code, error.detail) if by_router else error.detail
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]  # without its value, which may be private
        if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
            return 400, "The body must be a JSON object, sent with Content-Type: application/json."
        why = "There is no such argument" if problem["type"] == "extra_forbidden" else problem["msg"]
        return 400, f"{str(problem['loc'][1])[:100]}: {why}. See /docs."
    if isinstance(error, LLMError) and error.status in _CLIENTS_OWN:
        return 429 if error.status == 429 else 400, str(error)
    if isinstance(error, JepaMemoryError):
        return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500), str(error)
    logger.error("A request failed", exc_info=error)
    return 500, "The server failed. Its log has the cause."

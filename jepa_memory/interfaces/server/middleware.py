"""What every request passes before it is routed: the checks, the limit on its size, and the metrics."""

import time
from http import HTTPMethod

from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jepa_memory.interfaces.server.access import Access
from jepa_memory.interfaces.server.bodies import error_response

_KEYLESS = ("/", "/health", "/docs", "/openapi.json")


class Middleware:
    def __init__(self, app: ASGIApp, *, access: Access, max_bytes: int, registry: CollectorRegistry) -> None:
        self._app = app
        self._access = access
        self._max_bytes = max_bytes
        labels = ("method", "route")
        self._requests = Counter("jepa_memory_requests", "Requests answered", (*labels, "status"), registry=registry)
        self._seconds = Histogram("jepa_memory_request_seconds", "Time to the last byte", labels, registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._admit(scope)
            await self._app(scope, self._limited(receive), noting)
        except Exception as error:
            if status:
                raise
            await error_response(error, scope["path"])(scope, receive, noting)
        finally:
            # Templates, not paths: a path names a user, and each new label is kept for good.
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._requests.labels(method, route, status).inc()
            self._seconds.labels(method, route).observe(time.perf_counter() - started)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        self._access.check_host(headers)
        # Routed undecoded, so that a slash in a name stays part of it. `Name` decodes each part.
        scope["path"] = scope["raw_path"].decode("latin-1")
        if scope["path"] not in _KEYLESS:
            scope.setdefault("state", {})["limited_to"] = self._access.limited_to(headers)
        self._check_size(int(headers.get("content-length", 0)))

    def _limited(self, receive: Receive) -> Receive:
        size = 0

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return counting

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise HTTPException(413, f"The body is over {self._max_bytes:,} bytes. Split it, or raise --max-body-mb.")

"""The server, put together and run."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import anyio
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException

from jepa_memory import checks
from jepa_memory.asynchronous import AsyncMemory
from jepa_memory.errors import InputError, StoreError, first_line
from jepa_memory.interfaces.adapters import logger
from jepa_memory.interfaces.server import mcp, proxy, routes
from jepa_memory.interfaces.server.access import UNLIMITED, Access
from jepa_memory.interfaces.server.bodies import Failure, error_response
from jepa_memory.interfaces.server.middleware import Middleware
from jepa_memory.memory import Memory
from jepa_memory.settings import MAX_BODY_MB

_THREADS = 64  # far more than cores, as a write may be waiting for the LLM's extraction
_REPLIES = 256  # that the proxy awaits at once
_KEEP_ALIVE = 75  # seconds; longer than clients keep an idle connection, so that it is they who close it


def create_app(
    memory: Memory,
    access: Access,
    *,
    user: str | None = None,
    models: Iterable[str] = (),
    max_tokens: int = 800,
    max_bytes: int = MAX_BODY_MB * 2**20,
    log: bool = True,
) -> FastAPI:
    memory.search("", k=0)  # loads the encoder, so that a failed download stops the start, not a request
    app = FastAPI(
        title="jepa-memory",
        version=version("jepa-memory"),
        lifespan=_lifespan,
        redirect_slashes=False,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,  # a generated client gets the library's method names
        responses={status: {"model": Failure, "description": "An error"} for status in ("4XX", "5XX")},
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError), _refuse),
    )
    app.state.memory = AsyncMemory(memory)
    app.state.backlog = proxy.Backlog()
    app.state.learning = asyncio.Lock()
    app.state.proxy = proxy.ProxySettings(
        user=checks.optional_name(user if user and user.strip() else None, "--user"),
        models=checks.names(models, "--allow-model"),
        max_tokens=max_tokens,
        citations=log,
        threads=anyio.CapacityLimiter(_REPLIES),
    )
    app.state.mcp = mcp.transport(max_bytes)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    app.add_middleware(Middleware, access=access, max_bytes=max_bytes, registry=registry)
    app.include_router(routes.router)
    app.include_router(proxy.router)
    app.include_router(mcp.router)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/health", tags=["operations"], openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """200 while the store can be read."""
        try:
            await app.state.memory.get_value("health")
        except StoreError as error:  # it names the store, and this route needs no key
            logger.error("%s", error)
            raise HTTPException(503, "The store cannot be used. The server's log has the cause.") from error
        return {"status": "ok"}

    @app.get("/metrics", tags=["operations"], dependencies=[UNLIMITED], response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    # The middleware reads the key, so FastAPI does not know of it.
    schema: dict[str, Any] = app.openapi()
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"key": []}]
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = first_line(error).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host} port {port} ({cause}). Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does this only for sockets of its own
    return listener


def run(app: FastAPI, listener: socket.socket, access: Access) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(_how_to_send_the_key(access), file=sys.stderr)
    mcp_path = "/mcp" if app.state.proxy.user else "/v1/users/NAME/mcp"
    print(f"MCP is at {url}{mcp_path}" if app.state.mcp else mcp.NOT_INSTALLED, file=sys.stderr)
    print(f"Serving on {url} with its documentation at /docs. Ctrl+C stops it.", file=sys.stderr, flush=True)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # paths name users, and /metrics has the counts
        proxy_headers=False,  # nothing here asks for the client's address
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE,
    )
    uvicorn.Server(config).run([listener])


def _how_to_send_the_key(access: Access) -> str:
    """Names the server's own key only on a terminal, since others may read a log."""
    if access.key_file is None:
        return "The keys come from the environment or .env. Send one as: Authorization: Bearer KEY"
    key = next(iter(access.keys)) if sys.stderr.isatty() else "KEY"
    return f"The key is in {access.key_file}. Send it as: Authorization: Bearer {key}"


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with app.state.mcp.run() if app.state.mcp else nullcontext():
        yield
    await app.state.backlog.drain()


async def _refuse(request: Request, error: Exception) -> Response:
    return error_response(error, request.scope["path"])

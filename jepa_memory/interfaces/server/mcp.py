"""The MCP routes. The key or the address decides the user, and then the SDK answers."""

from typing import TYPE_CHECKING

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from jepa_memory.errors import InputError
from jepa_memory.extras import MissingExtraError
from jepa_memory.interfaces.server.access import ProxyUser, Scoped, Served, admitted
from jepa_memory.interfaces.tools import MemoryTools

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

NOT_INSTALLED = 'MCP is off, because its library is not installed. In the checkout, run: pip install ".[mcp]"'
_NO_USER = (
    "The request names no user. Connect to /v1/users/NAME/mcp, or use a key from JEPA_MEMORY_USER_KEYS. "
    "If only one person uses this server, start it with --user NAME."
)

router = APIRouter(include_in_schema=False)


def transport(max_bytes: int) -> "StreamableHTTPSessionManager | None":
    """Build the MCP transport, or return None without the mcp extra."""
    try:
        from jepa_memory.interfaces.mcp import http_transport
    except MissingExtraError:
        return None
    return http_transport(max_bytes)


@router.post("/mcp")
async def mcp(request: Request, memory: Served, scope: Scoped) -> Response:
    _installed(request)  # naming a user would not help a server without it
    user = request.state.limited_to or request.app.state.proxy.user
    if user is None:
        raise InputError(_NO_USER)
    return await mcp_as(request, memory, await admitted(request, user), scope)


@router.post("/v1/users/{user}/mcp")
async def mcp_as(request: Request, memory: Served, user: ProxyUser, scope: Scoped) -> Response:
    answer = _installed(request)
    request.state.tools = MemoryTools(memory.sync, user=user, scope=scope)
    return _Delegated(answer)


def _installed(request: Request) -> ASGIApp:
    if request.app.state.mcp is None:
        raise HTTPException(503, NOT_INSTALLED)
    return request.app.state.mcp.handle_request


class _Delegated(Response):
    """Leaves the request's body and the response to another application."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

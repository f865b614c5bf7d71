"""Serving the dashboard, to this machine alone."""

import os
import socket
from contextlib import suppress

import streamlit as st
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.web.bootstrap import load_config_options

from jepa_memory.errors import InputError
from jepa_memory.interfaces.dashboard.app import draw
from jepa_memory.interfaces.dashboard.state import Dashboard
from jepa_memory.terminal import say

_ADDRESS = "127.0.0.1"
_HOSTS = (_ADDRESS, "localhost")
# These override the user's own Streamlit settings.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "type",  # an exception's message may quote a memory
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "server.address": _ADDRESS,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.headless": True,
    "theme.light.primaryColor": "#4f46e5",
    "theme.dark.primaryColor": "#7c83f7",
}
_HEADERS = [("Content-Security-Policy", "img-src 'self' data: blob:; frame-ancestors 'none'")]


def serve(dashboard: Dashboard, port: int) -> None:
    with _listen(port) as listener:
        # A wrong option is refused here, in the terminal.
        dashboard.memory(dashboard.checkpoint).list(user=dashboard.user, limit=0)
        port = listener.getsockname()[1]
        load_config_options(_OPTIONS | {"server.port": port})

        def page() -> None:
            draw(dashboard)

        config = uvicorn.Config(
            _own_pages_only(st.App(page)), log_level="warning", headers=_HEADERS, timeout_graceful_shutdown=5
        )
        say(f"The dashboard is at http://{_ADDRESS}:{port} (Ctrl+C stops it).")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from error


def _own_pages_only(app: ASGIApp) -> ASGIApp:
    """There is no login, so no other site may reach it through the browser.

    Streamlit's own check admits every port of this machine, and asks an outside service for its public address.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_own(Headers(scope=scope)):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse("Open the dashboard at the address that it printed.", 403)(scope, receive, send)

    return guarded


def _is_own(headers: Headers) -> bool:
    host = headers.get("host", "")
    return host.partition(":")[0] in _HOSTS and headers.get("origin") in (None, f"http://{host}")

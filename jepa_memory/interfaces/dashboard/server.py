"""Serving the dashboard, on this machine and behind a token."""

import os
import secrets
import socket
import sys
from contextlib import suppress

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options

from jepa_memory.errors import InputError
from jepa_memory.interfaces.dashboard.access import require_token
from jepa_memory.interfaces.dashboard.app import draw
from jepa_memory.interfaces.dashboard.state import Dashboard
from jepa_memory.terminal import say

_ADDRESS = "127.0.0.1"
# These override the user's own Streamlit settings.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "type",  # an exception's message may quote a memory
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "server.address": _ADDRESS,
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
        base = f"/{secrets.token_hex(16)}"
        load_config_options(_OPTIONS | {"server.port": port, "server.baseUrlPath": base})

        def page() -> None:
            draw(dashboard)

        token = secrets.token_hex(24)
        app = require_token(st.App(page), token, base)
        config = uvicorn.Config(app, log_level="warning", headers=_HEADERS, timeout_graceful_shutdown=5)
        say(f"The dashboard is at http://{_ADDRESS}:{port}{base}/?token={token} (Ctrl+C stops it).")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    if dashboard.runs.busy():
        _abandon_learning(dashboard)


def _abandon_learning(dashboard: Dashboard) -> None:
    """Close the store and exit at once. Python's own shutdown aborts when a thread is inside torch."""
    dashboard.close()
    say("Learning was stopped before it finished.")
    sys.stdout.flush()
    os._exit(0)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from error

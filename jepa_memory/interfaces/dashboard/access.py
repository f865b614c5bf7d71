"""Who is answered: a browser that has opened the printed link, and only from the dashboard's own pages."""

import re
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::[0-9]+)?")
_COOKIE = "jepa-memory"
_LOCKED = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>jepa-memory</title>
<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 36rem; margin: 20vh auto; padding: 0 1rem">
<h1>The dashboard is locked</h1>
<p>Open the whole link that <code>jepa-memory dashboard</code> printed in its terminal, with its <code>?token=</code>.
Each start prints a new link.</p>
</body></html>"""


def require_token(app: ASGIApp, token: str, base: str) -> ASGIApp:
    """Refuse every request and websocket that lacks the token. The link trades it for a cookie.

    A browser sends a cookie to every port of its host. So this one is limited to `base`, the random path of the pages,
    which another server on the machine cannot guess.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app if scope["type"] == "lifespan" else _answer(HTTPConnection(scope), app, token, base)
        await answer(scope, receive, send)

    return guarded


def _answer(request: HTTPConnection, app: ASGIApp, token: str, base: str) -> ASGIApp:
    is_http = request.scope["type"] == "http"
    host = _HOST.fullmatch(request.headers.get("host", ""))
    # Streamlit's own check admits every port of this machine, and asks an outside service for its public address.
    if host and request.headers.get("origin") in (None, f"http://{host[0]}"):
        if is_http and _matches(request.query_params.get("token", ""), token):
            return _log_in(request, token, base)
        if _matches(request.cookies.get(_COOKIE, ""), token):
            return app
    return HTMLResponse(_LOCKED, 403) if is_http else WebSocketClose(1008)


def _matches(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())


def _log_in(request: HTTPConnection, token: str, base: str) -> Response:
    """Set the cookie, and take the token out of the address bar."""
    response = RedirectResponse(request.url.remove_query_params("token"), 303)
    response.set_cookie(_COOKIE, token, path=base, httponly=True, samesite="lax")
    return response

"""What the routes ask for. These are coroutines because FastAPI would give each plain function a thread."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, HTTPException, Request
from pydantic import AfterValidator

from jepa_memory import checks
from jepa_memory.asynchronous import AsyncMemory

Name = Annotated[str, AfterValidator(lambda part: unquote(part, errors="strict"))]  # a part of the path


async def admitted(request: Request, user: Name) -> str:
    if request.state.limited_to not in (None, checks.name(user, "user")):
        raise HTTPException(403, "This key is limited to another user. Use this user's key.")
    await request.app.state.backlog.wait(user)
    return user


async def _user(request: Request, user: Name) -> str:
    await admitted(request, user)
    await _require_nothing_ignored(request)
    return user


async def _unlimited(request: Request) -> None:
    if request.state.limited_to is not None:
        raise HTTPException(403, "This key is limited to one user. Use JEPA_MEMORY_API_KEY.")
    await _require_nothing_ignored(request)


async def _require_nothing_ignored(request: Request) -> None:
    """FastAPI drops what a route does not declare, so `DELETE /v1/users/ana?session=s1` would erase all of Ana."""
    route = request.scope["route"]
    if request.query_params and not route.dependant.query_params:
        raise HTTPException(400, "This route takes no query string. See /docs.")
    if route.body_field is None and (await request.body()).strip() not in (b"", b"{}"):
        raise HTTPException(400, "This route takes no body. See /docs.")


async def _memory(request: Request) -> AsyncMemory:
    memory: AsyncMemory = request.app.state.memory
    return memory


User = Annotated[str, Depends(_user)]
ProxyUser = Annotated[str, Depends(admitted)]  # some of OpenAI's clients add a query string of their own
Served = Annotated[AsyncMemory, Depends(_memory)]
UNLIMITED = Depends(_unlimited)

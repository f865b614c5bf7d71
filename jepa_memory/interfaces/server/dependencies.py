"""What the routes ask for. These are coroutines because FastAPI would give each plain function a thread."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, HTTPException, Request
from pydantic import AfterValidator

from jepa_memory.asynchronous import AsyncMemory
from jepa_memory.pipeline import checks

Name = Annotated[str, AfterValidator(lambda part: unquote(part, errors="strict"))]  # a part of the path


async def admitted(request: Request, user: Name) -> str:
    if request.state.limited_to not in (None, checks.name(user, "user")):
        raise HTTPException(403, "This key is limited to another user. Use this user's key.")
    await request.app.state.backlog.wait(user)
    return user


async def _unlimited(request: Request) -> None:
    if request.state.limited_to is not None:
        raise HTTPException(403, "This key is limited to one user. Use JEPA_MEMORY_API_KEY.")


async def _memory(request: Request) -> AsyncMemory:
    memory: AsyncMemory = request.app.state.memory
    return memory


User = Annotated[str, Depends(admitted)]
Served = Annotated[AsyncMemory, Depends(_memory)]
UNLIMITED = Depends(_unlimited)

"""`Memory` for asyncio. Each method is the blocking one on a worker thread, with its signature."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from jepa_memory.errors import InputError
from jepa_memory.memory import Memory

P = ParamSpec("P")
R = TypeVar("R")


def _on_a_thread(
    method: Callable[Concatenate[Memory, P], R],
) -> Callable[Concatenate["AsyncMemory", P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: "AsyncMemory", /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await asyncio.to_thread(getattr(self.sync, method.__name__), *args, **kwargs)
        return result

    return call


class AsyncMemory:
    """`AsyncMemory(Memory(...))` has each method of the `Memory`, to await. `sync` is the one inside.

    Cancelling a call stops the waiting, not the work: a write that has begun is completed.
    """

    def __init__(self, memory: Memory) -> None:
        if not isinstance(memory, Memory):
            raise InputError('AsyncMemory takes a Memory. Write AsyncMemory(Memory("memories.db")).')
        self.sync = memory

    add = _on_a_thread(Memory.add)
    add_many = _on_a_thread(Memory.add_many)
    observe = _on_a_thread(Memory.observe)
    search = _on_a_thread(Memory.search)
    context = _on_a_thread(Memory.context)
    feedback = _on_a_thread(Memory.feedback)
    learn = _on_a_thread(Memory.learn)
    rollback = _on_a_thread(Memory.rollback)
    checkpoint = _on_a_thread(Memory.checkpoint)
    get = _on_a_thread(Memory.get)
    list = _on_a_thread(Memory.list)
    update = _on_a_thread(Memory.update)
    history = _on_a_thread(Memory.history)
    profile = _on_a_thread(Memory.profile)
    archive = _on_a_thread(Memory.archive)
    reread = _on_a_thread(Memory.reread)
    forget = _on_a_thread(Memory.forget)
    forget_session = _on_a_thread(Memory.forget_session)
    preview_forget = _on_a_thread(Memory.preview_forget)
    forget_user = _on_a_thread(Memory.forget_user)
    set_value = _on_a_thread(Memory.set_value)
    get_value = _on_a_thread(Memory.get_value)
    delete_value = _on_a_thread(Memory.delete_value)
    values = _on_a_thread(Memory.values)
    users = _on_a_thread(Memory.users)
    close = _on_a_thread(Memory.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

"""Writes that may outlast their response. A user's next request waits for them, so it sees what they wrote."""

import asyncio
import logging
from collections.abc import Callable

from jepa_memory.errors import JepaMemoryError

logger = logging.getLogger("jepa_memory")


class Backlog:
    def __init__(self) -> None:
        self._last: dict[str, asyncio.Task[None]] = {}

    def add(self, user: str, write: Callable[[], None]) -> asyncio.Task[None]:
        """One user's writes run in order, so a retry cannot race the request that it repeats."""
        self._last[user] = task = asyncio.create_task(self._run(user, write, self._last.get(user)))
        return task

    async def wait(self, user: str) -> None:
        if task := self._last.get(user):
            await asyncio.wait([task])

    async def drain(self) -> None:
        while self._last:
            await asyncio.wait(list(self._last.values()))

    async def _run(self, user: str, write: Callable[[], None], before: asyncio.Task[None] | None) -> None:
        try:
            if before:
                await asyncio.wait([before])
            await asyncio.to_thread(write)
        except Exception as error:  # the client has its reply, and will send these turns again with the next
            logger.error("A turn was not stored: %s", error, exc_info=not isinstance(error, JepaMemoryError))
        finally:
            if self._last[user] is asyncio.current_task():
                del self._last[user]

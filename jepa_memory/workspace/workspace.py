"""The parts of an open memory, wired together. A flow takes all of them, and hands each step what it uses."""

import os
from collections.abc import Callable
from datetime import UTC, datetime

from jepa_memory import checks
from jepa_memory.errors import InputError
from jepa_memory.extraction import ExtractionSettings, Extractor
from jepa_memory.llm import LLM
from jepa_memory.prompt import ContextPolicy
from jepa_memory.records import in_utc
from jepa_memory.settings import cache_bytes, default_db
from jepa_memory.store import open_store
from jepa_memory.workspace.backfill import Backfill
from jepa_memory.workspace.background import Background, logger
from jepa_memory.workspace.cache import Cache
from jepa_memory.workspace.checkpoints import CheckpointChoice, Checkpoints, EncoderChoice
from jepa_memory.workspace.external import External
from jepa_memory.workspace.mirror import Mirror
from jepa_memory.workspace.users import Users


class Workspace:
    def __init__(
        self,
        db: str | os.PathLike[str] | None,
        *,
        checkpoint: CheckpointChoice,
        encoder: EncoderChoice,
        llm: LLM | None,
        clock: Callable[[], datetime] | None,
        extraction: ExtractionSettings | None,
        policy: ContextPolicy | None,
        log: bool,
        external: External | None,
    ) -> None:
        _require(isinstance(llm, LLM | None), "llm must be None, or jepa_memory.LLM(base_url=..., model=...).")
        _require(clock is None or callable(clock), "clock must be a function that returns a datetime.")
        _require(isinstance(extraction, ExtractionSettings | None), "extraction must be an ExtractionSettings.")
        _require(isinstance(policy, ContextPolicy | None), "policy must be a ContextPolicy.")
        _require(external is None or isinstance(external, External), "external needs search, add, delete, delete_user.")
        self.llm = llm
        self.policy = policy or ContextPolicy()
        self.log = checks.flag(log, "log")
        self.background = Background()
        cache = Cache(cache_bytes())
        self._clock = clock
        self.store = open_store(default_db() if db is None else db)
        try:
            self.checkpoints = Checkpoints(self.store, checkpoint, encoder)
            mirror = Mirror(self.store, external, self.checkpoints.encoder.spec)
        except BaseException:
            self.store.close()
            raise
        self.encoder = self.checkpoints.encoder
        self.users = Users(self.store, self.checkpoints, cache, mirror, self.now)
        self.extractor = Extractor(self.encoder, extraction or ExtractionSettings(), llm)
        for notice in self.checkpoints.notices:
            logger.warning(notice)
        self._backfill = Backfill(self.store, self.encoder)

    def now(self) -> datetime:
        moment = self._clock() if self._clock else datetime.now(UTC)
        _require(isinstance(moment, datetime), "clock must be a function that returns a datetime.")
        return in_utc(moment)

    def close(self) -> None:
        try:
            self._backfill.stop()
            self.background.wait()
        finally:
            self.store.close()
            self.users.cache.clear()


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise InputError(problem)

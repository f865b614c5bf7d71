"""Learns from the logged pairs, and promotes the result if it passes the promotion check."""

from collections.abc import Sequence

from jepa_memory import checks
from jepa_memory.datasets.dataset import User
from jepa_memory.errors import CheckpointError, InputError
from jepa_memory.learning import labelling
from jepa_memory.learning.feedback import learned_from, logged_users
from jepa_memory.learning.promotion import FEWEST_PAIRS, LearnReport, too_few
from jepa_memory.llm import LLM
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import Case, prepare
from jepa_memory.workspace.background import logger
from jepa_memory.workspace.users import Users
from jepa_memory.workspace.workspace import Workspace


def learn(workspace: Workspace, user: str | None, label: bool) -> LearnReport:
    checks.optional_name(user, "user")
    if not workspace.checkpoints.follows:
        raise CheckpointError('Only checkpoint="default" follows promotions. Open the store with it to learn.')
    if checks.flag(label, "label"):
        _label(workspace.users, workspace.llm, learned_from(workspace.store, user))
    users = logged_users(workspace.store, user)
    pairs = sum(not query.is_link for each in users for query in each.labelled)
    if pairs < FEWEST_PAIRS:
        return too_few(pairs)

    from jepa_memory.learning.adapt import General, Learner  # torch

    cases, epochs = [], {}
    for each in users:
        epochs[each.name], found = _cases(workspace.users, each)
        cases += found
    width = len(cases[0].query.vector)
    incumbent = workspace.checkpoints.active(user) or Checkpoint(encoder=workspace.encoder.spec, width=width)
    candidate, report = Learner(incumbent, General.load(workspace.encoder)).learn(cases)
    if report.promoted:
        workspace.checkpoints.promote(candidate, user, workspace.now(), None if user is None else epochs[user])
    return report


def _label(users: Users, llm: LLM | None, names: Sequence[str]) -> None:
    if llm is None:
        raise InputError("Labelling needs an LLM. Set OPENROUTER_API_KEY or JEPA_MEMORY_LLM_BASE_URL.")
    for name in names:
        for step in (labelling.write_questions, labelling.judge_retrievals):
            for notice in step(users, llm, name).notices:
                logger.warning(notice)


def _cases(users: Users, user: User) -> tuple[str, list[Case]]:
    """Return the user's epoch, and their labelled queries over the vectors that were stored in it."""
    with users.store.reading(user.name) as tables:
        version = tables.version()
        chunks = tables.records(after=0)
        stored = {row.record.id: own for rows, embeddings in chunks for row, own in zip(rows, embeddings, strict=True)}
    epoch = version.epoch if version else ""
    return epoch, prepare([user], users.encoder, stored=stored)

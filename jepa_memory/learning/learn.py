"""Learning from the logged pairs, and promoting the result if the gate allows."""

from collections.abc import Sequence

from jepa_memory import checks
from jepa_memory.datasets.dataset import User
from jepa_memory.errors import CheckpointError
from jepa_memory.learning import labelling
from jepa_memory.learning.feedback import logged_users
from jepa_memory.learning.promotion import FEWEST_PAIRS, LearnReport, too_few
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import Case, prepare
from jepa_memory.workspace.background import logger
from jepa_memory.workspace.workspace import Workspace


def learn(workspace: Workspace, user: str | None, label: bool) -> LearnReport:
    checks.optional_name(user, "user")
    if not workspace.checkpoints.follows:
        raise CheckpointError('Only checkpoint="default" follows promotions. Open the store with it to learn.')
    if checks.flag(label, "label"):
        _label(workspace, workspace.store.users() if user is None else [user])
    users = logged_users(workspace.store, user)
    if (pairs := sum(query.origin != "source" for each in users for query in each.labelled)) < FEWEST_PAIRS:
        return too_few(pairs)

    from jepa_memory.learning.adapt import General, Learner  # torch

    cases, epochs = [], {}
    for each in users:
        epochs[each.name], found = _cases(workspace, each)
        cases += found
    width = len(cases[0].query.vector)
    incumbent = workspace.checkpoints.active(user) or Checkpoint(encoder=workspace.encoder.spec, width=width)
    candidate, report = Learner(incumbent, General.load(workspace.encoder)).learn(cases)
    if report.promoted:
        workspace.checkpoints.promote(candidate, user, workspace.now(), None if user is None else epochs[user])
    return report


def _label(workspace: Workspace, users: Sequence[str]) -> None:
    for user in users:
        for step in (labelling.write_questions, labelling.judge_retrievals):
            for notice in step(workspace, user).notices:
                logger.warning(notice)


def _cases(workspace: Workspace, user: User) -> tuple[str, list[Case]]:
    with workspace.read(user.name) as reading:
        index, epoch = reading.view.index, reading.view.state.epoch
        stored = {record.document: index.vector(record.id) for record in user.memories if index.get(record.id)}
    with workspace.encoder.reusing(stored):
        return epoch, prepare([user], workspace.encoder)

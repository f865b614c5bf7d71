"""Data sets from files: the project's JSON Lines format, or flat (query, memory) rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.errors import InputError, first_problem
from jepa_memory.records import Kind, Record, in_utc
from jepa_memory.tabular import Row, lookalikes, read_rows, read_time

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Time = Annotated[datetime, BeforeValidator(lambda value: in_utc(read_time(str(value))))]
_ONLY_USER = "user"
_MEANT_AS_USER = {"user_id", "userid", "user_name", "username", "users"}


class _Form(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Turn(_Form):
    role: str = "user"
    content: str | None


class _Memory(_Form):
    id: _Text
    text: _Text
    kind: Kind | None = None
    category: str | None = None
    role: str | None = None
    speaker: str | None = None
    session: str | None = None
    at: _Time | None = None


class _Query(_Form):
    text: _Text
    relevant: list[_Text]
    history: list[_Turn | str] | None = None
    at: _Time | None = None
    category: str | None = None
    answer: str | None = None


class _User(_Form):
    user: _Text
    memories: list[_Memory]
    queries: list[_Query]


class _Unlabelled(_Form):
    memory: _Text
    user: _Text | None = None


class _Pair(_Unlabelled):
    query: _Text


_F = TypeVar("_F", bound=_Form)


def read_users(path: Path, source: str) -> list[User]:
    rows = list(read_rows(path, ["query", "memory"]))
    users = _nested(rows, source) if rows and {"memories", "queries"} & rows[0][1].keys() else _flat(rows, source)
    if alike := lookalikes(user.name for user in users):
        raise InputError(f"{path} has the users {alike[0]!r} and {alike[1]!r}. Spell one person's name one way.")
    if not any(user.labelled for user in users):
        raise InputError(f"{path} holds no query with a relevant memory. Add some.")
    return users


def with_distractors(users: Sequence[User], path: Path) -> list[User]:
    """Add unlabelled memories: each to the user that its row names, or else to everybody."""
    names, texts = {user.name for user in users}, []
    for where, row in read_rows(path, ["memory"]):
        form = _checked(_Unlabelled, where, row)
        if form.user is not None and form.user not in names:
            raise InputError(f"{where}: the data has no user {form.user!r}. Correct the name, or leave it empty.")
        texts.append((form.user, form.memory))
    return [_add(user, (text for name, text in texts if name in (None, user.name))) for user in users]


def _add(user: User, texts: Iterable[str]) -> User:
    known = {memory.text for memory in user.memories}
    kind = user.memories[0].kind if user.memories else "fact"
    new = [text for text in dict.fromkeys(texts) if text not in known]
    return replace(user, distractors=tuple(Record(id=f"distractor-{n}", text=t, kind=kind) for n, t in enumerate(new)))


def _checked(form: type[_F], where: str, row: dict[str, Any]) -> _F:
    try:
        return form.model_validate(row)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}. Correct that row.") from error


def _nested(rows: list[Row], source: str) -> list[User]:
    users: dict[str, User] = {}
    for where, row in rows:
        form = _checked(_User, where, row)
        if form.user in users:
            raise InputError(
                f"{where}: user {form.user!r} is there twice, which would leak across a split. Merge them."
            )
        ids = Counter(memory.id for memory in form.memories)
        if twice := [each for each, count in ids.items() if count > 1]:
            raise InputError(f"{where}: two memories have the id {twice[0]!r}. Give each its own.")
        if unknown := [each for query in form.queries for each in query.relevant if each not in ids]:
            raise InputError(f"{where}: a query names the unknown memory id {unknown[0]!r}. Add or correct it.")
        memories, queries = tuple(map(_record, form.memories)), tuple(map(_query, form.queries))
        users[form.user] = User(name=form.user, source=source, memories=memories, queries=queries)
    return list(users.values())


def _record(form: _Memory) -> Record:
    kind = form.kind or ("message" if form.speaker or form.role else "fact")
    return Record(**form.model_dump(exclude={"kind"}), kind=kind)


def _query(form: _Query) -> Query:
    turns = [_Turn(content=turn) if isinstance(turn, str) else turn for turn in form.history or []]
    history = tuple(turn.content for turn in turns if turn.role == "user" and turn.content)
    relevant = tuple(dict.fromkeys(form.relevant))
    return Query(**form.model_dump(exclude={"relevant", "history"}), relevant=relevant, history=history)


def _flat(rows: list[Row], source: str) -> list[User]:
    """Groups (query, memory) rows by user. Rows that share a query give it several relevant memories."""
    for where, row in rows:
        columns = row.keys() & _MEANT_AS_USER
        if columns and "user" not in row:  # unread, it would merge everybody into one
            raise InputError(f"{where}: users are read from the column 'user', not {min(columns)!r}. Rename it.")
    pairs = [(where, _checked(_Pair, where, row)) for where, row in rows]
    unnamed = [where for where, pair in pairs if not pair.user]
    if 0 < len(unnamed) < len(pairs):
        raise InputError(f"{unnamed[0]}: no user, though other rows have one. Fill it in.")
    memories: dict[str, dict[str, str]] = {}
    queries: dict[str, dict[str, dict[str, None]]] = {}
    for _, pair in pairs:
        name = pair.user or _ONLY_USER
        ids = memories.setdefault(name, {})
        queries.setdefault(name, {}).setdefault(pair.query, {})[ids.setdefault(pair.memory, f"m{len(ids) + 1}")] = None
    return [
        User(
            name=name,
            source=source,
            memories=tuple(Record(id=each, text=text) for text, each in ids.items()),
            queries=tuple(Query(text=text, relevant=tuple(relevant)) for text, relevant in queries[name].items()),
        )
        for name, ids in memories.items()
    ]

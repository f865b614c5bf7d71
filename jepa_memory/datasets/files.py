"""Data sets from files: the project's JSON Lines format, or flat (query, memory) rows."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.errors import InputError, first_problem
from jepa_memory.records import Kind, Record, in_utc
from jepa_memory.tabular import ROLES, USER_COLUMNS, Row, lookalikes, read_rows, read_time

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Time = Annotated[datetime, BeforeValidator(lambda value: in_utc(read_time(str(value))))]
_ONLY_USER = "user"
_NEGATIVE = re.compile(r"(hard_)?negatives?(_?\d+)?")
_VERDICTS = {"true": 1, "yes": 1, "relevant": 1, "positive": 1, "false": 0, "no": 0, "irrelevant": 0, "negative": 0}
_PARTS = {part: part for part in ("train", "validation", "test")} | {"training": "train", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "dev"), "validation")


def _one_of(names: dict[str, str]) -> BeforeValidator:
    """Read any of these spellings, in any case, as its usual name."""

    def read(value: object) -> str:
        name = names.get(str(value).strip().casefold())
        if name is None:
            raise ValueError(f"{str(value)[:40]!r} is not one of {', '.join(dict.fromkeys(names.values()))}")
        return name

    return BeforeValidator(read)


def _relevant(value: object) -> bool:
    text = str(value).strip().casefold().replace(",", ".")
    with suppress(ValueError):
        grade = float(_VERDICTS.get(text, text))
        if math.isfinite(grade):
            return grade >= 0.5
    raise ValueError(f"{str(value)[:40]!r} is no label; write 1 for a relevant memory and 0 for any other")


_Part = Annotated[str, _one_of(_PARTS)]


class _Form(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Turn(_Form):
    role: Annotated[str, _one_of(ROLES)] = "user"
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
    negatives: list[_Text] = []
    history: list[_Turn | str] | None = None
    at: _Time | None = None
    category: str | None = None
    answer: str | None = None
    split: _Part | None = None


class _User(_Form):
    user: _Text
    memories: list[_Memory]
    queries: list[_Query]
    split: _Part | None = None


class _Unlabelled(_Form):
    memory: _Text
    user: _Text | None = None


class _Pair(_Unlabelled):
    query: _Text
    label: Annotated[bool, BeforeValidator(_relevant)] | None = Field(
        None, validation_alias=AliasChoices("label", "relevant", "relevance", "score")
    )
    negatives: list[_Text]
    split: _Part | None = None


_F = TypeVar("_F", bound=_Form)


def read_users(path: Path, source: str) -> list[User]:
    rows = list(read_rows(path, ["query", "memory"]))
    is_nested = rows and {"memories", "queries"} & rows[0][1].keys()
    users = _nested(rows, source) if is_nested else _flat(rows, source)
    if alike := lookalikes(user.name for user in users):
        raise InputError(f"{path} has the users {alike[0]!r} and {alike[1]!r}. Spell one person's name one way.")
    if len({query.split is None for user in users for query in user.queries}) > 1:
        raise InputError(f"{path} gives a split for some queries only. Give one for all, or for none.")
    if not any(user.labelled for user in users):
        raise InputError(f"{path} holds no query with a relevant memory. Add some.")
    return users


def with_distractors(users: Sequence[User], path: Path) -> list[User]:
    """Add unlabelled memories: each to the user that its row names, or else to everybody."""
    names = {user.name for user in users}
    texts = []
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
        problem = first_problem(error).replace(": Field required", " is missing or empty")
        raise InputError(f"{where}: {problem}. Correct that row.") from error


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
        if unknown := [each for query in form.queries for each in query.relevant + query.negatives if each not in ids]:
            raise InputError(f"{where}: a query names the unknown memory id {unknown[0]!r}. Add or correct it.")
        memories = tuple(map(_record, form.memories))
        queries = tuple(replace(_query(query), split=query.split or form.split) for query in form.queries)
        users[form.user] = User(name=form.user, source=source, memories=memories, queries=queries)
    return list(users.values())


def _record(form: _Memory) -> Record:
    kind = form.kind or ("message" if form.speaker or form.role else "fact")
    role = form.role and ROLES.get(form.role.strip().casefold(), form.role)
    return Record(**form.model_dump(exclude={"kind", "role"}), kind=kind, role=role)


def _query(form: _Query) -> Query:
    turns = [_Turn(content=turn) if isinstance(turn, str) else turn for turn in form.history or []]
    history = tuple(turn.content for turn in turns if turn.role == "user" and turn.content)
    relevant = tuple(dict.fromkeys(form.relevant))
    negatives = tuple(id for id in form.negatives if id not in relevant)
    rest = form.model_dump(exclude={"relevant", "negatives", "history"})
    return Query(**rest, relevant=relevant, negatives=negatives, history=history)


def _flat(rows: list[Row], source: str) -> list[User]:
    """Groups (query, memory) rows by user. Rows that share a query give it several relevant memories."""
    for where, row in rows:
        columns = row.keys() & USER_COLUMNS
        if columns and "user" not in row:  # unread, it would merge everybody into one
            raise InputError(f"{where}: users are read from the column 'user', not {min(columns)!r}. Rename it.")
    pairs = [(where, _checked(_Pair, where, row | {"negatives": _negatives(row)})) for where, row in rows]
    for column in ("user", "label", "split"):
        blank = [where for where, pair in pairs if getattr(pair, column) is None]
        if 0 < len(blank) < len(pairs):
            raise InputError(f"{blank[0]}: no {column}, though other rows have one. Fill it in.")
    by_user: dict[str, list[tuple[str, _Pair]]] = {}
    for where, pair in pairs:
        by_user.setdefault(pair.user or _ONLY_USER, []).append((where, pair))
    return [_flat_user(name, source, own) for name, own in by_user.items()]


def _negatives(row: dict[str, Any]) -> list[Any]:
    cells = [cell for column, cell in row.items() if cell and _NEGATIVE.fullmatch(column)]
    return [text for cell in cells for text in (cell if isinstance(cell, list) else [cell])]


def _flat_user(name: str, source: str, pairs: list[tuple[str, _Pair]]) -> User:
    """Build a user from rows. Negatives join the memories, and a query that has only negatives is left out."""
    ids: dict[str, str] = {}
    verdicts: dict[str, dict[str, bool]] = {}
    parts: dict[str, str | None] = {}
    for where, pair in pairs:
        if parts.setdefault(pair.query.casefold(), pair.split) != pair.split:
            raise InputError(f"{where}: an earlier row puts this query in another split, which would leak. Choose one.")
        for text, relevant in [(pair.memory, pair.label is not False), *((text, False) for text in pair.negatives)]:
            id = ids.setdefault(text, f"m{len(ids) + 1}")
            if verdicts.setdefault(pair.query, {}).setdefault(id, relevant) != relevant:
                raise InputError(f"{where}: {text[:40]!r} is both relevant and irrelevant to this query. Choose one.")
    queries = [
        Query(
            text=text,
            relevant=tuple(id for id in own if own[id]),
            negatives=tuple(id for id in own if not own[id]),
            split=parts[text.casefold()],
        )
        for text, own in verdicts.items()
        if any(own.values())
    ]
    memories = tuple(Record(id=id, text=text) for text, id in ids.items())
    return User(name=name, source=source, memories=memories, queries=tuple(queries))

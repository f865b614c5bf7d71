"""A folder in BEIR's layout: corpus.jsonl, queries.jsonl, and qrels/ with train, dev and test."""

from contextlib import suppress
from pathlib import Path

from jepa_memory.datasets.dataset import Query, User
from jepa_memory.errors import InputError
from jepa_memory.records import Record
from jepa_memory.tabular import read_rows

_PARTS = {"train": "train", "dev": "validation", "test": "test"}
_COLUMNS = ("query-id", "corpus-id", "score")


def read_beir(folder: Path) -> list[User]:
    """Read the folder as one user who owns the corpus. A score of 0 is a negative, and a higher one a grade."""
    paths = {part: folder / "qrels" / f"{name}.tsv" for name, part in _PARTS.items()}
    files = {part: path for part, path in paths.items() if path.is_file()}
    if not files:
        raise InputError(f"{folder} has no qrels/train.tsv, dev.tsv or test.tsv. Give a folder in BEIR's layout.")
    documents, texts = _texts(folder / "corpus.jsonl"), _texts(folder / "queries.jsonl")
    queries: dict[str, Query] = {}
    for part, path in files.items():
        for id, grades in _grades(path, texts, documents).items():
            if id in queries:
                raise InputError(f"{path}: the query {id!r} is in another part too, which would leak. Keep it in one.")
            queries[id] = Query(
                id=id,
                text=texts[id],
                relevant=tuple(each for each, grade in grades.items() if grade > 0),
                negatives=tuple(each for each, grade in grades.items() if grade <= 0),
                grades=tuple((each, grade) for each, grade in grades.items() if grade > 0),
                split=part,
            )
    labelled = tuple(query for query in queries.values() if query.relevant)
    if not labelled:
        raise InputError(f"{folder} holds no query with a score above 0. Add some.")
    memories = tuple(Record(id=id, text=text, kind="message") for id, text in documents.items())
    return [User(name=folder.resolve().name, source="beir", memories=memories, queries=labelled)]


def _texts(path: Path) -> dict[str, str]:
    texts = {}
    for where, row in read_rows(path, ["id", "text"]):
        id = row.get("_id", row.get("id"))
        if id is None or str(id) in texts:
            raise InputError(f"{where}: each row needs an _id of its own. Correct that row.")
        if "text" not in row and "title" not in row:
            raise InputError(f'{where}: the row has no "text". Put its text under that key.')
        texts[str(id)] = " ".join(str(row[key]) for key in ("title", "text") if row.get(key))
    return texts


def _grades(path: Path, queries: dict[str, str], documents: dict[str, str]) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = {}
    for where, row in read_rows(path, _COLUMNS):
        query, document, score = (str(row.get(column, "")) for column in _COLUMNS)
        if query not in queries or document not in documents:
            unknown = f"query {query!r}" if query not in queries else f"document {document!r}"
            raise InputError(f"{where}: there is no {unknown}. Add it, or remove that row.")
        grades.setdefault(query, {})[document] = _grade(where, score)
    return grades


def _grade(where: str, score: str) -> int:
    with suppress(ValueError):
        if float(score).is_integer():
            return int(float(score))
    raise InputError(f"{where}: the score {score[:40]!r} is not a whole number. Correct that row.")

"""Finds the files to import in a zip, a folder or Claude's manifest of downloads."""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from jepa_memory.errors import InputError, first_line

File = Path | zipfile.Path

TABLES, LINES = (".csv", ".tsv"), (".jsonl", ".ndjson")

_CONVERSATIONS = re.compile(r"conversations([-_]\d+)?\.json", re.IGNORECASE)  # a large export comes in parts
_MEMORIES = re.compile(r"memories([-_]\d+)?\.json", re.IGNORECASE)
_PART = re.compile("conversations|memories", re.IGNORECASE)  # in the name of a zip that is part of an export
_DEPTH = 2  # a folder, the portal's zip in it, and the conversations' zip in that
_LARGEST_MANIFEST = 2**20  # bytes


def find_files(path: Path, stack: ExitStack, notice: Callable[[str], None]) -> list[File]:
    """Lists the files in the order to read them. `stack` keeps their zips open."""
    members: list[File]
    if path.is_dir():
        members = [*path.glob("*"), *path.glob("*/*")]
        for manifest in path.glob("*manifest*.json"):
            _downloads(manifest, notice)
    elif path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, and an import reads it twice. Save it to a file first.")
    elif path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
        members = _unzip(path, stack)
    elif (downloads := _downloads(path, notice)) is not None:
        if not downloads:
            raise InputError(f"{path} only lists Claude's downloads. Save them in its folder, and import that.")
        members = downloads
    else:
        return [path]
    members = _with_inner_zips(members, stack, _DEPTH)
    conversations = [member for member in members if _CONVERSATIONS.fullmatch(member.name)]
    memories = [member for member in members if _is_claude_memory(member)]
    if conversations or memories:
        return sorted(conversations, key=str) + sorted(memories, key=str)
    data = [member for member in members if member.suffix.lower() in (*TABLES, *LINES, ".json")]
    if len(data) != 1:
        raise InputError(f"{path} holds no conversations.json. Name the one file to import.")
    return data


def _with_inner_zips(members: list[File], stack: ExitStack, depth: int) -> list[File]:
    """Opens the zips that are parts of the export. Beside those, any other is an attachment."""
    members = [member for member in members if not member.name.startswith(".")]
    zips = [member for member in members if depth and member.suffix.lower() == ".zip" and member.is_file()]
    parts = [member for member in zips if _PART.search(member.name)]
    if parts or any(_CONVERSATIONS.fullmatch(member.name) for member in members):
        zips = parts
    for archive in zips:
        members += _with_inner_zips(_unzip(archive, stack), stack, depth - 1)
    return members


def _unzip(file: File, stack: ExitStack) -> list[File]:
    source = stack.enter_context(file.open("rb"))
    if isinstance(file, zipfile.Path):  # every step back in a compressed stream would read it from its start
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(source, copy)
        source = copy
    try:
        archive = stack.enter_context(zipfile.ZipFile(source))
    except zipfile.BadZipFile as error:
        raise InputError(f"{file} is not a whole zip ({first_line(error)}). Download it again, or unzip it.") from error
    archive.filename = str(file)
    if {"[Content_Types].xml", "mimetype"} & {*archive.namelist()}:
        raise InputError(f"{file} is an office document. Save it as CSV.")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{file} needs a password. Unzip it, and import the folder.")
    return [zipfile.Path(archive, name) for name in archive.namelist()]


def _is_claude_memory(file: File) -> bool:
    if not _MEMORIES.fullmatch(file.name):
        return False
    return re.search(b'"conversations_memory"|"project_memories"', file.read_bytes()) is not None


def _downloads(manifest: Path, notice: Callable[[str], None]) -> list[File] | None:
    """Finds beside Claude's manifest the files that it lists, zipped or not. None if it is no manifest."""
    names = _listed(manifest)
    if names is None:
        return None
    found: list[File] = []
    for name in names:
        file = manifest.parent / name
        if file.is_file():
            found.append(file)
        elif (folder := manifest.parent / file.stem).is_dir():
            found += folder.glob("*")
        else:
            notice(f"{manifest.name} lists {name}, which is not beside it. Download it, and import again.")
    return found


def _listed(manifest: Path) -> list[str] | None:
    if manifest.stat().st_size <= _LARGEST_MANIFEST:
        with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
            files = json.loads(manifest.read_bytes())["data_files"]
            names = [Path(file.get("filename", "")).name for file in files]
            return [name for name in names if name not in ("", "..")]
    return None

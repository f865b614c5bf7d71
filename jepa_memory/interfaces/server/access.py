"""Decides who may ask: the keys, the server's host names, and the checks that routes depend on."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from fastapi import Depends, Header, HTTPException, Request
from pydantic import AfterValidator

from jepa_memory import checks
from jepa_memory.asynchronous import AsyncMemory
from jepa_memory.errors import InputError
from jepa_memory.interfaces.scope import read_scope
from jepa_memory.interfaces.server.key_file import read_or_create
from jepa_memory.llm.client import environment
from jepa_memory.records import Where
from jepa_memory.settings import data_folder

Name = Annotated[str, AfterValidator(lambda part: unquote(part, errors="strict"))]  # a part of the path


@dataclass(frozen=True, kw_only=True)
class Access:
    keys: Mapping[str, str | None] = field(repr=False)  # each with its one user, or None for all
    names: frozenset[str] = frozenset()
    key_file: Path | None = field(default=None, repr=False)  # None if the keys came from the environment

    @classmethod
    def from_environment(cls, host: str, names: Iterable[str]) -> "Access":
        values = environment()
        keys = _keys(values.get("JEPA_MEMORY_API_KEY") or "", values.get("JEPA_MEMORY_USER_KEYS") or "")
        given = [host, *names]
        hostnames = frozenset(_hostname(name) or name for name in given)
        if keys:
            return cls(keys=keys, names=hostnames)
        if not all(map(_is_loopback, given)):
            raise InputError(
                "Serving beyond loopback needs your own key. Set JEPA_MEMORY_API_KEY to a long random one."
            )
        key_file = data_folder() / "server.key"
        return cls(keys={read_or_create(key_file): None}, names=hostnames, key_file=key_file)

    def check_host(self, headers: Mapping[str, str]) -> None:
        """Refuses web pages, which can reach loopback under their own name (DNS rebinding)."""
        name = _hostname(headers.get("host", ""))
        if not name or not (_is_loopback(name) or name in self.names or _address(name)):
            raise HTTPException(400, "The Host header is not a name of this server. Add it with --allow-host.")

    def limited_to(self, headers: Mapping[str, str]) -> str | None:
        """The one user whom the request's key may reach, or None for all."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        for key, user in self.keys.items():
            if compare_digest(token.strip().encode(), key.encode()) and scheme.lower() == "bearer":
                return user
        remedy = "The key is missing or wrong. The server says at start where it is. Send Authorization: Bearer KEY"
        raise HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})


def _keys(general: str, limited: str) -> dict[str, str | None]:
    keys: dict[str, str | None] = {general.strip(): None} if general.strip() else {}
    for entry in filter(str.strip, limited.split(",")):
        user, _, key = (part.strip() for part in entry.partition("="))
        if not (user and key.strip("=")):
            raise InputError("JEPA_MEMORY_USER_KEYS cannot be read. Write it like ana=KEY1,ben=KEY2.")
        if key in keys:
            raise InputError("JEPA_MEMORY_USER_KEYS holds a key that is in use already. Give each user their own.")
        keys[key] = user
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise InputError("A server key holds a character that a header cannot carry. Use ASCII letters and digits.")
    return keys


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


# The routes' dependencies are coroutines, because FastAPI would give each plain function a thread.
async def admitted(request: Request, user: Name) -> str:
    if request.state.limited_to not in (None, checks.name(user, "user")):
        raise HTTPException(403, "This key is limited to another user. Use this user's key.")
    await request.app.state.backlog.wait(user)
    return user


async def _user(request: Request, user: Name) -> str:
    await admitted(request, user)
    await _require_nothing_ignored(request)
    return user


async def _unlimited(request: Request) -> None:
    if request.state.limited_to is not None:
        raise HTTPException(403, "This key is limited to one user. Use JEPA_MEMORY_API_KEY.")
    await _require_nothing_ignored(request)


async def _require_nothing_ignored(request: Request) -> None:
    """Refuses arguments that FastAPI would drop: `DELETE /v1/users/ana?session=s1` would erase all of Ana."""
    route = request.scope["route"]
    if request.query_params and not route.dependant.query_params:
        raise HTTPException(400, "This route takes no query string. See /docs.")
    if route.body_field is None and (await request.body()).strip() not in (b"", b"{}"):
        raise HTTPException(400, "This route takes no body. See /docs.")
    if "x-scope" in request.headers:
        raise HTTPException(400, "X-Scope is for the proxy and MCP. Here, give metadata or where. See /docs.")


async def _scope(
    header: Annotated[str | None, Header(alias="X-Scope", description='Metadata, such as {"project": "shop"}.')] = None,
) -> Where:
    if header is None:
        return {}
    with suppress(UnicodeError):
        header = header.encode("latin-1").decode()  # headers are read as Latin-1, and most clients send UTF-8
    return read_scope(checks.json_object(header, "X-Scope"), "X-Scope")


async def _memory(request: Request) -> AsyncMemory:
    memory: AsyncMemory = request.app.state.memory
    return memory


User = Annotated[str, Depends(_user)]
ProxyUser = Annotated[str, Depends(admitted)]  # some of OpenAI's clients add a query string of their own
Scoped = Annotated[Where, Depends(_scope)]
Served = Annotated[AsyncMemory, Depends(_memory)]
UNLIMITED = Depends(_unlimited)

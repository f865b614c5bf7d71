"""The REST routes. Each is one call of `Memory`."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from jepa_memory.interfaces.server import bodies
from jepa_memory.interfaces.server.access import UNLIMITED, Name, Served, User
from jepa_memory.interfaces.server.bodies import Items, Page, json_response
from jepa_memory.learning.promotion import LearnReport
from jepa_memory.records import Record
from jepa_memory.remember.erase import Erased, Erasure
from jepa_memory.remember.observe import Observed
from jepa_memory.remember.summaries import Archived

Paging = Annotated[bodies.Paging, Query()]
Listing = Annotated[bodies.Listing, Query()]

_USER = "/v1/users/{user}"
_NO_VALUE = "This user has no value under that key. List their values to see the keys."

router = APIRouter()


@router.post(_USER + "/search", tags=["recall"])
async def search(memory: Served, user: User, body: bodies.Search) -> bodies.Found:
    """The k best records, best first."""
    return bodies.Found(hits=await memory.search(user=user, **body.given()))


@router.post(_USER + "/context", tags=["recall"])
async def context(memory: Served, user: User, body: bodies.ContextQuery) -> bodies.ContextAnswer:
    """Text for a prompt, within a budget of tokens."""
    packed = await memory.context(user=user, **body.given())
    return bodies.ContextAnswer(text=packed.text, hits=packed.hits, tokens=packed.tokens, notices=packed.notices)


@router.post(_USER + "/feedback", tags=["recall"])
async def feedback(memory: Served, user: User, body: bodies.Feedback) -> dict[str, int]:
    """Say which ids a query needed. It holds at once for this query, and is kept as training pairs."""
    await memory.feedback(user=user, **body.given())
    return {"recorded": len({*(body.relevant or ()), *(body.irrelevant or ())})}


@router.get(_USER + "/profile", tags=["recall"])
async def profile(memory: Served, user: User, query: Annotated[bodies.Scoped, Query()]) -> dict[str, Any]:
    return await memory.profile(user=user, **query.given())


@router.post(_USER + "/memories", tags=["memories"])
async def add(memory: Served, user: User, body: bodies.Fact) -> Record:
    """Store a fact as given. If it repeats a known one, that one is reinforced and returned."""
    return await memory.add(user=user, **body.given())


@router.post(_USER + "/memories/batch", tags=["memories"])
async def add_many(memory: Served, user: User, body: bodies.Facts) -> Items[Record]:
    return Items[Record](items=await memory.add_many(user=user, **body.given()))


@router.get(_USER + "/memories", tags=["memories"], name="list")
async def list_memories(memory: Served, user: User, query: Annotated[bodies.KindListing, Query()]) -> Page[Record]:
    return Page[Record].of(await memory.list(user=user, **_filters(query)), query)


@router.get(_USER + "/memories/{id}", tags=["memories"])
async def get(memory: Served, user: User, id: Name) -> Record:
    return await memory.get(id, user=user)


@router.patch(_USER + "/memories/{id}", tags=["memories"])
async def update(memory: Served, user: User, id: Name, body: bodies.Change) -> Record:
    """A new text gets a new id, and the old fact stays in its history."""
    return await memory.update(id, user=user, **body.given())


@router.get(_USER + "/memories/{id}/history", tags=["memories"])
async def history(memory: Served, user: User, id: Name) -> Items[Record]:
    return Items[Record](items=await memory.history(id, user=user))


@router.delete(_USER + "/memories/{id}", tags=["memories"])
async def forget(memory: Served, user: User, id: Name) -> Erased:
    """Erase a record for good, with whatever else reveals it."""
    return await memory.forget(id, user=user)


@router.get(_USER + "/memories/{id}/erasure", tags=["memories"])
async def preview_forget(memory: Served, user: User, id: Name) -> Erasure:
    """What erasing this record would do."""
    return await memory.preview_forget(id, user=user)


@router.delete(_USER + "/sessions/{session}", tags=["conversations"])
async def forget_session(memory: Served, user: User, session: Name) -> Erased:
    """Erase a session for good, with the facts that only it stated."""
    return await memory.forget_session(session, user=user)


@router.get(_USER + "/sessions/{session}/erasure", tags=["conversations"])
async def preview_forget_session(memory: Served, user: User, session: Name) -> Erasure:
    """What erasing this session would do."""
    return await memory.preview_forget(session=session, user=user)


@router.post(_USER + "/messages", tags=["conversations"])
async def observe(memory: Served, user: User, body: bodies.Messages) -> Observed:
    """Store messages in OpenAI's form, and the facts that the user states in them."""
    return await memory.observe(user=user, **body.given())


@router.get(_USER + "/messages", tags=["conversations"])
async def list_messages(memory: Served, user: User, query: Listing) -> Page[Record]:
    return Page[Record].of(await memory.list(user=user, kind="message", **_filters(query)), query)


@router.get(_USER + "/summaries", tags=["conversations"])
async def list_summaries(memory: Served, user: User, query: Listing) -> Page[Record]:
    return Page[Record].of(await memory.list(user=user, kind="summary", **_filters(query)), query)


@router.post(_USER + "/archive", tags=["conversations"])
async def archive(memory: Served, user: User, body: bodies.Archive | None = None) -> Archived:
    """Summarise a session and its days; without `session`, every session that was left open."""
    return await memory.archive(user=user, session=body.session if body else None)


@router.get(_USER + "/values", tags=["values"])
async def values(memory: Served, user: User, query: Paging) -> Response:
    items = [{"key": key, "value": value} for key, value in (await memory.values(user=user)).items()]
    return json_response(dict(Page[Any].of(items, query)))


@router.put(_USER + "/values/{key}", tags=["values"])
async def set_value(memory: Served, user: User, key: Name, body: bodies.Value) -> Response:
    """Keep a JSON value, for `ttl` seconds or for good."""
    await memory.set_value(key, body.value, user=user, ttl=body.ttl)
    return json_response({"key": key, "value": body.value})


@router.get(_USER + "/values/{key}", tags=["values"])
async def get_value(memory: Served, user: User, key: Name) -> Response:
    if (value := await memory.get_value(key, user=user, default=...)) is ...:
        raise HTTPException(404, _NO_VALUE)
    return json_response({"key": key, "value": value})


@router.delete(_USER + "/values/{key}", tags=["values"])
async def delete_value(memory: Served, user: User, key: Name) -> dict[str, bool]:
    return {"deleted": await memory.delete_value(key, user=user)}


@router.post(_USER + "/learn", tags=["learning"])
async def learn(request: Request, memory: Served, user: User, body: bodies.Learn | None = None) -> LearnReport:
    """Train on the user's pairs, and serve the result if it proves better. It answers when that is decided."""
    async with request.app.state.learning:  # one at a time, as each holds its training data in RAM
        return await memory.learn(user=user, **(body.given() if body else {}))


@router.post(_USER + "/rollback", tags=["learning"])
async def rollback(memory: Served, user: User) -> dict[str, bool]:
    return {"rolled_back": await memory.rollback(user=user)}


@router.post("/v1/learn", tags=["learning"], dependencies=[UNLIMITED])
async def learn_for_all(request: Request, memory: Served, body: bodies.Learn | None = None) -> LearnReport:
    async with request.app.state.learning:
        return await memory.learn(**(body.given() if body else {}))


@router.post("/v1/rollback", tags=["learning"], dependencies=[UNLIMITED])
async def rollback_for_all(memory: Served) -> dict[str, bool]:
    return {"rolled_back": await memory.rollback()}


@router.get("/v1/users", tags=["users"], dependencies=[UNLIMITED])
async def users(memory: Served, query: Paging) -> Page[str]:
    return Page[str].of(await memory.users(), query)


@router.delete(_USER, tags=["users"])
async def forget_user(memory: Served, user: User) -> Erased:
    """Erase everything of the user's."""
    return await memory.forget_user(user)


def _filters(query: bodies.Listing) -> dict[str, Any]:
    return {name: value for name, value in query.given().items() if name not in bodies.Paging.model_fields}

"""Ways to fill a prompt from one store: our retrievers, and the classic kinds of chat memory."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from jepa_memory.datasets.dataset import Query
from jepa_memory.memory import Memory
from jepa_memory.prompt import Context, ContextPolicy, Layers, pack
from jepa_memory.records import Record
from jepa_memory.retrieval import Checkpoint
from jepa_memory.text.sentences import sentences, words
from jepa_memory.training.scoring import systems

Strategy = Callable[[Query], Context]

_VECTOR_HITS = 50


def strategies(
    open_memory: Callable[..., Memory], stack: ExitStack, checkpoint: Checkpoint, user: str, max_tokens: int
) -> dict[str, Strategy]:
    """A retriever's question opens a new session. `layered` asks in the last one, so every layer takes its share."""

    def context(memory: Memory, retriever: str, session: str | None, query: Query) -> Context:
        history = query.history
        return memory.context(
            query.text, user=user, session=session, max_tokens=max_tokens, history=history, retriever=retriever
        )

    def vector(query: Query) -> Context:
        hits = memory.search(query.text, user=user, kind="message", k=_VECTOR_HITS, retriever="raw")
        return pack(Layers(recalled=hits), max_tokens=max_tokens)

    def fixed(layers: Layers) -> Strategy:
        packed = pack(layers, max_tokens=max_tokens)
        return lambda query: packed

    memory = stack.enter_context(open_memory(checkpoint=checkpoint, policy=ContextPolicy(buffer_expiry=timedelta.max)))
    messages = memory.list(user=user, kind="message")
    summaries = [each.text for each in memory.list(user=user, kind="summary") if each.role == "session"]
    named: dict[str, Strategy] = {
        "buffer": fixed(Layers(buffer=messages)),
        "window": fixed(Layers(buffer=messages[-ContextPolicy().buffer_size :])),
        "summary": fixed(Layers(session_summary="\n".join(reversed(summaries)))),
        "vector": vector,
        "layered": partial(context, memory, "full", messages[-1].session),
    }
    for name, system in systems(checkpoint).items():
        if name != "history":
            opened = stack.enter_context(open_memory(checkpoint=system.checkpoint))
            named[name] = partial(context, opened, system.retriever, None)
    return named


@dataclass(frozen=True)
class Reach:
    whole: float  # the share of the evidence messages that the prompt quotes in full
    partly: float  # or of which it holds a sentence, or a fact


def reach(prompt: Context, evidence: Sequence[Record]) -> Reach:
    shown = {record.id for record in (*prompt.hits, *prompt.turns)}
    drawn_on = shown | {source for hit in prompt.hits for source in hit.sources}
    vocabulary = set(words(prompt.text))
    whole = [each.id in shown and vocabulary.issuperset(words(each.text)) for each in evidence]  # not clipped
    partly = [
        each.id in drawn_on or any(len(words(part)) > 4 and part in prompt.text for part in sentences(each.text))
        for each in evidence
    ]
    return Reach(sum(whole) / len(evidence), sum(partly) / len(evidence))

"""Two recalls that the predictor changes: `python examples/recall.py [CHECKPOINT]`. The people are fictional."""

import json
import sys
from pathlib import Path

from jepa_memory import Memory

FACTS = [
    "I'm allergic to cashews",
    "I take the train to work every day",
    "My daughter is four and afraid of dogs",
    "I run on Sunday mornings",
    "My left knee hurts on stairs",
    "I work night shifts as a nurse",
    "I'm saving for a flat, so money is tight",
    "I went to Lisbon last summer",
    "I don't drink alcohol",
    "I watch a film most Friday evenings",
]
# Each request, with the memory that a good answer needs.
REQUESTS = {
    "Suggest a snack for the train": FACTS[0],
    "What should I order at the bar on Friday evening?": FACTS[8],
    "Plan me a walking holiday in Lisbon": FACTS[4],
    "Should I buy the new phone?": FACTS[6],
    "Why am I always so tired in the mornings?": FACTS[5],
    "Where should we go as a family on Sunday?": FACTS[2],
}
# A long chat that no checkpoint trains on, with questions about it.
CHAT = json.loads((Path(__file__).parents[1] / "data/chats/friends.jsonl").read_bytes().splitlines()[0])
TURNS = {turn["id"]: turn["text"] for turn in CHAT["memories"]}
QUESTIONS = {query["text"]: TURNS[query["relevant"][0]] for query in CHAT["queries"] if len(query["relevant"]) == 1}


def show(memory: Memory, title: str, needs: dict[str, str], kind: str) -> None:
    def ranking(query: str, retriever: str) -> list[str]:
        return [hit.text for hit in memory.search(query, kind=kind, retriever=retriever, k=len(TURNS))]

    rise = {
        query: 1 / (1 + ranking(query, "predictor").index(needed)) - 1 / (1 + ranking(query, "raw").index(needed))
        for query, needed in needs.items()
    }
    best = max(rise, key=rise.get)
    up, down = sum(each > 0 for each in rise.values()), sum(each < 0 for each in rise.values())
    print(
        f"\n{title}: the predictor raises what is needed for {up} of {len(rise)}, and lowers it for {down}. Its best:"
    )
    print(f'\n"{best}"')
    for retriever in ("raw", "predictor"):
        print(f"\n  {retriever}")
        for rank, text in enumerate(ranking(best, retriever), 1):
            if rank <= 2 or text == needs[best]:
                print(f"    {rank}. {text}{'  <- needed' if text == needs[best] else ''}")


checkpoint = sys.argv[1] if len(sys.argv) > 1 else "default"
with Memory(":memory:", checkpoint=checkpoint, llm=None) as memory:
    memory.add_many(FACTS)
    said = [{"role": "user", "name": turn["speaker"], "content": turn["text"]} for turn in CHAT["memories"]]
    memory.observe(said, session="chat", extract=False)
    show(memory, "Implicit needs", REQUESTS, "fact")
    show(memory, "Questions about a long chat", QUESTIONS, "message")

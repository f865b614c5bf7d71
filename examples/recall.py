"""Two recalls that the predictor changes: `python examples/recall.py [CHECKPOINT]`. The people are fictional."""

import sys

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
CHAT = [
    "What a week. Work was mad, the kids had colds, and I left my violin at Noor's.",
    "Oh no! Do you still play much music?",
    "I love playing, mostly classical.",
    "I keep losing things too. Where did you last have your keys?",
    "The wedding was lovely, we danced till two, and the caterer was called Saffron Lane.",
    "I love wedding food. Who made the cake?",
    "We're thinking of hiring someone to cook for our party.",
    "Sorry, long day: dentist, then the school run, and the mechanic says the clutch is gone.",
    "Is your car all right? Mine had trouble all winter.",
    "What did they say was wrong with you at the check-up?",
]
QUESTIONS = {
    "Where is my violin?": CHAT[0],
    "What was the caterer called?": CHAT[4],
    "What did the mechanic say was wrong?": CHAT[7],
}


def show(memory: Memory, title: str, needs: dict[str, str], kind: str) -> None:
    def ranking(query: str, retriever: str) -> list[str]:
        return [hit.text for hit in memory.search(query, kind=kind, retriever=retriever, k=10)]

    rise = {
        query: ranking(query, "raw").index(needed) - ranking(query, "predictor").index(needed)
        for query, needed in needs.items()
    }
    best = max(rise, key=rise.get)
    up, down = sum(each > 0 for each in rise.values()), sum(each < 0 for each in rise.values())
    print(f"\n{title}: the predictor raises what is needed for {up} of {len(rise)}, and lowers it for {down}.")
    print(f'\n"{best}"')
    for retriever in ("raw", "predictor"):
        print(f"\n  {retriever}")
        for rank, text in enumerate(ranking(best, retriever), 1):
            if rank <= 2 or text == needs[best]:
                print(f"    {rank}. {text}{'  <- needed' if text == needs[best] else ''}")


checkpoint = sys.argv[1] if len(sys.argv) > 1 else "default"
with Memory(":memory:", checkpoint=checkpoint, llm=None) as memory:
    memory.add_many(FACTS)
    memory.observe([{"role": "user", "content": text} for text in CHAT], session="chat", extract=False)
    show(memory, "Implicit needs", REQUESTS, "fact")
    show(memory, "Questions about a chat", QUESTIONS, "message")

"""One recall that the predictor changes: `python examples/recall.py [CHECKPOINT]`. The user is fictional."""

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
# Each request, with the fact that a good answer needs.
REQUESTS = {
    "Suggest a snack for the train": FACTS[0],
    "What should I order at the bar on Friday evening?": FACTS[8],
    "Plan me a walking holiday in Lisbon": FACTS[4],
    "Should I buy the new phone?": FACTS[6],
    "Why am I always so tired in the mornings?": FACTS[5],
    "Where should we go as a family on Sunday?": FACTS[2],
}

checkpoint = sys.argv[1] if len(sys.argv) > 1 else "default"
with Memory(":memory:", checkpoint=checkpoint, llm=None) as memory:
    memory.add_many(FACTS)
    found = {
        request: {
            retriever: [hit.text for hit in memory.search(request, retriever=retriever, k=len(FACTS))]
            for retriever in ("raw", "predictor")
        }
        for request in REQUESTS
    }

rise = {
    request: found[request]["raw"].index(fact) - found[request]["predictor"].index(fact)
    for request, fact in REQUESTS.items()
}
best = max(rise, key=rise.get)
up, down = sum(each > 0 for each in rise.values()), sum(each < 0 for each in rise.values())
print(f"\nOf {len(rise)} requests, the predictor raises the needed fact for {up} and lowers it for {down}. Its best:")
print(f'\n"{best}"')
for retriever, texts in found[best].items():
    print(f"\n  {retriever}")
    for rank, text in enumerate(texts, 1):
        if rank <= 2 or text == REQUESTS[best]:
            print(f"    {rank}. {text}{'  <- needed' if text == REQUESTS[best] else ''}")

"""A Chroma collection as the external tier: searched for context, mirrored to, and erased from. Ana is fictional.

pip install ".[chroma]" && python examples/chroma_tier.py
"""

import chromadb
from chromadb.config import Settings
from sentence_transformers import SentenceTransformer

from jepa_memory import JepaMemoryError, Memory
from jepa_memory.interfaces.chroma import ChromaTier

ENCODER = "all-MiniLM-L6-v2"
QUESTION = "Suggest a snack for my trip."


def main() -> None:
    # This stands for the collection that you already have.
    client = chromadb.EphemeralClient(Settings(anonymized_telemetry=False))
    collection = client.get_or_create_collection(
        "notes", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
    )
    note = "The night train to Porto has no dining car"
    vectors = SentenceTransformer(ENCODER).encode([note])
    collection.upsert(ids=["train"], documents=[note], embeddings=vectors, metadatas=[{"user": "ana"}])

    with Memory(":memory:", external=ChromaTier(collection, encoder=ENCODER, mirror=True)) as memory:
        allergy = memory.add("I'm allergic to peanuts", user="ana")
        print("In Chroma:", collection.get()["documents"])

        context = memory.context(QUESTION, user="ana")
        print(f"\nAna: {QUESTION}\n{context.text}")
        if memory.llm:
            prompt = [{"role": "system", "content": context.text}, {"role": "user", "content": QUESTION}]
            print(f"Assistant: {memory.llm.complete(prompt)}")

        memory.forget(allergy.id, user="ana")
        print("\nIn Chroma after forgetting:", collection.get()["documents"])


if __name__ == "__main__":
    try:
        main()
    except JepaMemoryError as error:
        raise SystemExit(error) from None

import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress

import chromadb
import numpy as np
import pytest
from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore

from jepa_memory import InputError, Record
from jepa_memory.interfaces.chroma import ChromaTier
from jepa_memory.interfaces.langchain import PredictorEmbeddings, VectorStoreTier
from jepa_memory.retrieval import Query, predicted
from tests.support.memories import opened, said, texts

MINILM = "all-MiniLM-L6-v2"
QUIET = {"anonymized_telemetry": False}
NOTES = {"The night train has no dining car": {"user": "ana"}, "Ben's train leaves at noon": {"user": "ben"}}


def chroma_store(embeddings=None, client=None):
    client = client or chromadb.EphemeralClient(Settings(**QUIET))
    return Chroma(uuid.uuid4().hex, embeddings or PredictorEmbeddings(), client=client)


def held(store):
    return sorted(each.page_content for each in store.similarity_search("anything", k=1000))


@pytest.fixture(params=["chroma", "langchain-chroma", "langchain-in-memory"])
def index(request):
    """A store with a note each for Ana and Ben, and a function that makes a tier of it."""
    store = InMemoryVectorStore(PredictorEmbeddings()) if request.param.endswith("memory") else chroma_store()
    store.add_texts(list(NOTES), list(NOTES.values()))
    if request.param == "chroma":
        return store, lambda **options: ChromaTier(store._collection, encoder=MINILM, **options)
    return store, lambda **options: VectorStoreTier(store, **options)


def test_facts_are_mirrored_and_retirement_and_erasure_follow_them(tmp_path, index):
    store, tier = index
    with opened(tmp_path, external=tier(mirror=True)) as memory:
        pet = memory.add("My axolotl is shy", user="ana")
        memory.add("I keep bees", user="ben")
        memory.observe([said("I work at Acme"), said("Hello")], user="ana")
        assert memory.observe([said("I now work at Birch")], user="ana").notices == ()
        assert held(store) == sorted([*NOTES, pet.text, "I keep bees", "I now work at Birch"])
        tier(mirror=True).delete([pet.id], user="ben")
        assert pet.text in held(store)
        assert memory.forget(pet.id, user="ana").notices == () and pet.text not in held(store)
        tier(mirror=True).add([Record(id=str(n), text=f"Fact {n}") for n in range(230)], None, user="ana")
        assert memory.forget_user("ana").notices == ()
        assert held(store) == sorted([*NOTES, "I keep bees"])


def test_context_shows_a_users_own_documents_however_many_facts_are_mirrored(tmp_path, index):
    store, tier = index
    tier(mirror=True).add([Record(id="b", text="I drive a train")], None, user="ben")
    with opened(tmp_path, external=tier(mirror=True)) as memory:
        memory.add_many([f"Train {number} is my train" for number in range(100, 130)], user="ana")
        assert len(held(store)) == 33
        context = memory.context("Which is my train?", user="ana")
        assert context.text.endswith('Other sources:\n"The night train has no dining car"') and not context.notices
        assert memory.context("Which is my train?", user="cleo").text == ""
    shared = texts(tier(user_key=None).search("I drive a train", None, user="cleo", k=50))
    assert sorted(shared) == sorted(NOTES)


def test_a_tier_only_reads_unless_asked_and_can_catch_up(tmp_path, index):
    store, tier = index
    with opened(tmp_path, external=tier()) as memory:
        memory.add_many(["I work at Acme", "I now work at Birch"], user="ana")
        assert held(store) == sorted(NOTES)
        assert [tier(mirror=True).copy(memory, user="ana") for _ in range(2)] == [1, 1]
        assert held(store) == sorted([*NOTES, "I now work at Birch"])
    with pytest.raises(InputError, match="share"):
        tier(mirror=True, user_key=None)


class Watched(InMemoryVectorStore):
    def similarity_search_with_score_by_vector(self, embedding, *arguments, **options):
        self.asked = embedding
        return super().similarity_search_with_score_by_vector(embedding, *arguments, **options)


@pytest.mark.parametrize("named", [None, "another/model"])
def test_the_predicted_vector_goes_only_to_an_index_of_the_same_encoder(tmp_path, encoder, named):
    same, other = Watched(PredictorEmbeddings()), Watched(DeterministicFakeEmbedding(size=384))
    for tier in (VectorStoreTier(same), VectorStoreTier(other, encoder=named)):
        with opened(tmp_path, checkpoint="default", external=tier) as memory:
            assert not memory.context("And a snack?", history=["I take the train"]).notices
            expected = predicted(Query.encode(encoder, "And a snack?", ["I take the train"]), memory.checkpoint())
    assert np.allclose(same.asked, expected, atol=1e-6)
    assert other.asked == other.embeddings.embed_query("And a snack?")


def test_chroma_with_its_own_embedding_function_is_asked_in_text(tmp_path):
    class Letters(chromadb.EmbeddingFunction):
        def __init__(self):
            pass

        def __call__(self, input):
            return [np.array([text.count(letter) for letter in "aeiou"], np.float32) for text in input]

    client = chromadb.EphemeralClient(Settings(**QUIET))
    collection = client.create_collection(uuid.uuid4().hex, embedding_function=Letters())
    collection.add(ids=["1"], documents=["Lakes open at nine"], metadatas=[{"owner": "ana"}])
    with opened(tmp_path, external=ChromaTier(collection, encoder=None, user_key="owner", mirror=True)) as memory:
        memory.add("I keep bees", user="ana")
        assert "Lakes" in memory.context("When can I swim?", user="ana").text and collection.count() == 2


def test_a_wrongly_named_encoder_is_noticed_and_nothing_is_written(tmp_path):
    store = chroma_store(DeterministicFakeEmbedding(size=384))
    store.add_texts(list(NOTES), list(NOTES.values()))
    for kind, target in [(ChromaTier, store._collection), (VectorStoreTier, store)]:
        with opened(tmp_path, external=kind(target, encoder=MINILM, mirror=True)) as memory:
            memory.add(f"I use a {kind.__name__}", user="ana")
            assert "not from sentence-transformers/all-MiniLM" in memory.context("train", user="ana").notices[0]
    assert held(store) == sorted(NOTES)


def test_a_store_that_ignores_filters_and_refuses_unknown_ids_leaks_nothing(tmp_path):
    class Strict(InMemoryVectorStore):
        def delete(self, ids=None, **_):
            if not self.store.keys() >= set(ids):
                raise ValueError("Some ids do not exist")
            super().delete(ids)

    store = Strict(PredictorEmbeddings())
    store.add_texts(list(NOTES), list(NOTES.values()))
    with opened(tmp_path) as memory:
        early = memory.add("I keep bees", user="ana")
    with opened(tmp_path, external=VectorStoreTier(store, mirror=True, where=lambda key, value: {})) as memory:
        assert "Ben" not in memory.context("train", user="ana").text
        assert memory.forget(early.id, user="ana").notices == ()
        store.add_texts([f"Note {number}" for number in range(150)])
        assert "filter" in memory.forget_user("ana").notices[0]


def test_an_index_that_hangs_is_given_up_on_and_used_again_later(tmp_path):
    class Hanging(InMemoryVectorStore):
        def similarity_search(self, *arguments, **options):
            callers.append(threading.current_thread())
            released.wait()
            return super().similarity_search(*arguments, **options)

    released, callers = threading.Event(), []
    tier = VectorStoreTier(Hanging(DeterministicFakeEmbedding(size=8)), timeout=1)
    with opened(tmp_path, external=tier) as memory:
        memory.add("I keep bees")
        first, second = memory.context("bees"), memory.context("bees")
        assert "bees" in first.text and "no answer in 1 s" in first.notices[0]
        assert "earlier call" in second.notices[0] and len(callers) == 1
        released.set()
        callers[0].join()
        assert memory.context("bees").notices == ()


@pytest.fixture
def start_chroma(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "from chromadb.cli.cli import app; app()"
    command = [sys.executable, "-c", script, "run", "--path", tmp_path / "chroma", "--host", "127.0.0.1"]
    servers = []

    def start():
        servers.append(server := subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL))
        for _ in range(600):
            with suppress(ValueError):
                return server, chromadb.HttpClient("127.0.0.1", port, settings=Settings(**QUIET))
            assert server.poll() is None
            time.sleep(0.1)
        pytest.fail("Chroma did not start")

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_when_a_chroma_server_is_down_the_rest_answers_and_erasure_catches_up(tmp_path, start_chroma):
    server, client = start_chroma()
    collection = client.create_collection("notes", embedding_function=None)
    with opened(tmp_path, external=ChromaTier(collection, encoder=MINILM, mirror=True)) as memory:
        pet, bees = memory.add_many(["My axolotl is shy", "I keep bees"], user="ana")
        server.kill()
        server.wait()
        context = memory.context("bees", user="ana")
        assert "I keep bees" in context.text and "only local memories" in context.notices[0]
        assert pet.id in memory.forget(pet.id, user="ana").notices[0]
        start_chroma()
        assert collection.count() == 2
        assert "axolotl" not in memory.context("my axolotl", user="ana").text
        assert collection.get()["documents"] == [bees.text]


def test_where_selects_documents_by_their_metadata(tmp_path, index):
    store, tier = index
    store.add_texts(["The shop's train set is sold out"], [{"user": "ana", "project": "shop"}])
    with opened(tmp_path, external=tier()) as memory:
        for project, expected in (("shop", ["The shop's train set is sold out"]), ("blog", [])):
            assert texts(memory.context("Which train?", user="ana", where={"project": project}).hits) == expected


def test_a_mirrored_fact_keeps_its_metadata_but_cannot_name_another_owner(tmp_path, index):
    store, tier = index
    metadata = {"project": "shop", "user": "ben", "jepa_memory_user": "ben", "$ref": 1}
    with opened(tmp_path, external=tier(mirror=True)) as memory:
        fact = memory.add("I keep bees", user="ana", metadata=metadata)
    [document] = store.similarity_search("I keep bees", k=1)
    assert document.metadata == {"project": "shop", "jepa_memory_user": "ana", "jepa_memory_id": fact.id}

"""An erasure reaches the external tier, whoever makes it and whenever the tier is next there."""

import json
from contextlib import closing

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from typer.testing import CliRunner

from jepa_memory import Memory
from jepa_memory.interfaces.cli.main import app
from jepa_memory.interfaces.langchain import VectorStoreTier
from jepa_memory.interfaces.vector_database import drop_mirror
from jepa_memory.store import deletions, open_store
from tests.support.memories import Outside, on_disk, opened


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def held(tier):
    return sorted(text for facts in tier.held.values() for text in facts.values())


def test_the_command_says_that_it_lacks_the_tier_and_the_tier_catches_up(location):
    with Memory(location, llm=None, checkpoint=None, external=(tier := Outside())) as memory:
        pet, _ = memory.add_many(["My axolotl is shy", "I swim"], user="ana")
        memory.add("I keep bees", user="ben")
    for target in ([pet.id, "--user", "ana"], ["--all", "--yes", "--user", "ben"]):
        assert run("forget", *target, "--db", location).stderr.count("not attached here") == 1
    findings = json.loads(run("doctor", "--json", "--checkpoint", "none", "--db", location).stdout)
    assert any("wait for the external tier: 2." in each["text"] for each in findings) and len(held(tier)) == 3
    Memory(location, llm=None, checkpoint=None, external=tier).close()
    with closing(open_store(location)) as store:
        assert held(tier) == ["I swim"] and deletions.queued(store) == [] and store.users() == ["ana"]


@pytest.mark.parametrize("use", [Memory.context, Memory.add])
def test_a_running_memory_catches_up_and_the_erased_name_leaves_the_file(tmp_path, use):
    with opened(tmp_path) as bare, opened(tmp_path, external=(tier := Outside())) as running:
        running.add("I keep bees", user="quorvax")
        assert "not attached" in bare.forget_user("quorvax").notices[0]
        use(running, "I swim", user="ana")
        assert "I keep bees" not in held(tier) and not on_disk(tmp_path, "quorvax")


def test_a_user_erased_in_an_outage_loses_the_old_facts_and_keeps_later_ones(tmp_path):
    with opened(tmp_path, external=(tier := Outside())) as memory:
        memory.add("I keep bees")
        tier.down = True
        assert "failed" in memory.forget_user("default").notices[0]
        tier.down = False
        memory.add("I swim")
        assert "bees" not in memory.context("bees").text and held(tier) == ["I swim"]


def test_a_deletion_that_the_tier_refuses_holds_up_no_other_user(tmp_path):
    class Refusing(Outside):
        def delete_user(self, user):
            raise PermissionError

    with opened(tmp_path, external=(tier := Refusing())) as memory:
        assert memory.forget_user("ben").notices
        pet, _ = memory.add_many(["My axolotl is shy", "I swim"], user="ana")
        assert memory.forget(pet.id, user="ana").notices == () and held(tier) == ["I swim"]


def test_a_fact_that_retires_without_the_tier_leaves_it_later(tmp_path):
    with opened(tmp_path, external=(tier := Outside())) as memory:
        job = memory.add("I work at Acme")
    with opened(tmp_path) as memory:
        memory.update(job.id, text="I work at Birch")
    opened(tmp_path, external=tier).close()
    assert held(tier) == []


def test_only_a_tier_that_was_written_to_is_waited_for_and_it_can_be_dropped(tmp_path):
    index = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
    with opened(tmp_path, external=VectorStoreTier(index)) as memory:
        first, second = memory.add_many(["I keep bees", "I swim"], user="quorvax")
        assert memory.forget(first.id, user="quorvax").notices == ()
        VectorStoreTier(index, mirror=True).copy(memory, user="quorvax")
        assert "not attached" in memory.forget(second.id, user="quorvax").notices[0]
        assert memory.forget_user("quorvax").notices and len(index.store) == 1
        drop_mirror(memory)
        assert not on_disk(tmp_path, "quorvax") and memory.forget_user("ana").notices == ()

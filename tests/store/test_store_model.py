"""Random sequences of calls through two open memories, checked against plain dictionaries."""

import json
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from jepa_memory import Memory, NotFoundError
from jepa_memory.admin.doctor import verify
from tests.support.memories import Clock, said, texts

NAMES = ("ana", "ben")
USERS, HANDLES, KEYS = st.sampled_from(NAMES), st.integers(0, 1), st.sampled_from("ab")
# Facts that neither repeat nor contradict each other, and of which only the latest home holds.
FACTS = ["I keep bees", "I love sushi", "I play the cello", "I'm allergic to peanuts"]
HOMES = ["I live in Oslo", "I live in Rome"]


class Model(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location, self.clock = location, Clock()
        self.memories = [self.open(), self.open()]
        self.facts = {user: {} for user in NAMES}  # text -> id, for the current ones in order
        self.tags = {}
        self.messages = {user: [] for user in NAMES}
        self.values = {user: {} for user in NAMES}  # key -> value and expiry

    def open(self):
        return Memory(self.location, checkpoint=None, llm=None, clock=self.clock)

    def teardown(self):
        for user in NAMES:
            self.memories[0].forget_user(user)
        for memory in self.memories:
            memory.close()

    def learnt(self, user, text, id):
        self.clock.advance(seconds=1)
        replaced = HOMES if text in HOMES else []
        self.facts[user] = {old: id for old, id in self.facts[user].items() if old == text or old not in replaced}
        assert self.facts[user].setdefault(text, id) == id

    def chosen(self, data):
        held = [(user, text, id) for user in NAMES for text, id in self.facts[user].items()]
        return held[data.draw(st.integers(0, len(held) - 1))]

    @rule(handle=HANDLES, user=USERS, batch=st.lists(st.sampled_from(FACTS + HOMES), min_size=1, max_size=3))
    def add(self, handle, user, batch):
        for text, record in zip(batch, self.memories[handle].add_many(batch, user=user), strict=True):
            self.learnt(user, text, record.id)

    @rule(handle=HANDLES, user=USERS, text=st.sampled_from(FACTS + HOMES))
    def observe(self, handle, user, text):
        seen = self.memories[handle].observe([said(text)], user=user, session=self.clock().isoformat())
        [fact] = seen.facts + seen.reinforced
        self.messages[user].append(seen.messages[0].id)
        self.learnt(user, text, fact.id)

    @precondition(lambda self: any(self.facts.values()))
    @rule(handle=HANDLES, data=st.data(), tag=KEYS)
    def tag(self, handle, data, tag):
        user, _, id = self.chosen(data)
        self.memories[handle].update(id, user=user, tags=[tag])
        self.tags[id] = {tag}

    @precondition(lambda self: any(self.facts.values()))
    @rule(handle=HANDLES, data=st.data())
    def forget(self, handle, data):
        user, text, id = self.chosen(data)
        with pytest.raises(NotFoundError):
            self.memories[handle].forget(id, user=next(name for name in NAMES if name != user))
        self.memories[handle].forget(id, user=user)
        del self.facts[user][text]
        assert text not in texts(self.memories[1 - handle].list(user=user, kind=["fact", "message"], retired=True))

    @rule(handle=HANDLES, user=USERS)
    def forget_user(self, handle, user):
        self.memories[handle].forget_user(user)
        self.facts[user], self.messages[user], self.values[user] = {}, [], {}

    @rule(handle=HANDLES, user=USERS, key=KEYS, value=st.integers() | st.text(), ttl=st.sampled_from([60, 10**6]))
    def set_value(self, handle, user, key, value, ttl):
        self.memories[handle].set_value(key, value, user=user, ttl=ttl)
        self.values[user][key] = json.loads(json.dumps(value)), self.clock() + timedelta(seconds=ttl)

    @rule(handle=HANDLES)
    def reopen_a_minute_later(self, handle):
        self.memories[handle].close()
        self.clock.advance(seconds=60)
        self.memories[handle] = self.open()

    @rule(user=USERS)
    def search(self, user):
        one, other = (memory.search("what do I like?", user=user, k=10) for memory in self.memories)
        assert {hit.id for hit in one} == set(self.facts[user].values())
        assert {hit.id: hit.score for hit in one} == pytest.approx({hit.id: hit.score for hit in other}, abs=1e-4)

    @invariant()
    def agrees(self):
        # Only one is asked, so that the other falls several writes behind.
        memory = self.memories[0]
        for user in NAMES:
            expected = [(text, id, self.tags.get(id, set())) for text, id in self.facts[user].items()]
            assert [(fact.text, fact.id, {*fact.tags} & {*"ab"}) for fact in memory.list(user=user)] == expected
            assert [message.id for message in memory.list(user=user, kind="message")] == self.messages[user]
            alive = {key: value for key, (value, expires) in self.values[user].items() if expires > self.clock()}
            assert memory.values(user=user) == alive
        verify(memory._workspace.store)


def test_the_store_agrees_with_a_simple_model(location):
    limits = settings(
        max_examples=10,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(lambda: Model(location)), settings=limits)

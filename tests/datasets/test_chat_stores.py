from jepa_memory.datasets.chat_stores import chat_stores
from jepa_memory.datasets.registry import bundled_users


def test_each_query_keeps_its_answers_as_facts_or_as_the_messages_that_tell_them():
    users = bundled_users("personas")[:40]
    copies = chat_stores([*users, *bundled_users("chats")], share=1)
    assert [copy.name for copy in copies] == [user.name for user in users]
    answers = set()
    for user, copy in zip(users, copies, strict=True):
        facts = {memory.id: memory.text for memory in user.memories}
        stored = {memory.id: memory for memory in copy.memories}
        assert len(stored) == len(copy.memories)
        for before, after in zip(user.labelled, copy.queries, strict=True):
            assert not any(before.text in memory.text for memory in copy.memories if memory.id.startswith("request"))
            for old, new in zip(before.relevant, after.relevant, strict=True):
                assert facts[old] in stored[new].text
                answers.add(stored[new].kind)
            assert all(stored[fact].sources == (message,) for message, fact in after.stand_ins)
    assert answers == {"fact", "message"}


def test_the_copies_are_the_same_each_time_and_a_share_of_zero_makes_none():
    users = bundled_users("personas")[:20]
    assert 0 < len(chat_stores(users, 0.5)) < len(users)
    assert chat_stores(users, 0.5) == chat_stores(users, 0.5)
    assert chat_stores(users, 0) == []

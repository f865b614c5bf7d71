"""Field case 15, in a store where the English encoder finds every text alike."""

import pytest

from jepa_memory.encoders import EncoderSpec
from tests.support.memories import opened

FACTS = """週末は京都で陶芸を習っています 寿司が好きです 猫を飼っています 毎朝珈琲を飲みます 妹は看護師です
趣味は将棋です 鰻が苦手です 釣りが好き 眼鏡をかけています 犬の散歩が日課です 夏は沖縄へ行きます 囲碁も打ちます
腰痛持ちです 蕎麦アレルギー 電車通勤です 我喜欢打篮球 我养了一只鹦鹉"""


@pytest.mark.parametrize("checkpoint", ["default", None])
@pytest.mark.parametrize("retriever", ["full", "hybrid"])
def test_a_keyword_leads_where_the_encoder_cannot_read(tmp_path, checkpoint, retriever):
    with opened(tmp_path, checkpoint=checkpoint) as memory:
        memory.add_many(FACTS.split())
        for word in ("陶芸", "猫", "珈琲", "散歩", "沖縄", "通勤", "篮球", "鹦鹉"):
            for query in (word, f"「{word}」について教えて"):
                assert word in memory.search(query, retriever=retriever)[0].text
        assert len(memory.search("宇宙", retriever=retriever)) == 5


def test_latin_script_and_other_encoders_are_left_to_the_ranker():
    assert all(EncoderSpec().reads(text) for text in ("", "🙂", "crème brûlée", "where did I learn 陶芸?"))
    assert not EncoderSpec().reads("陶芸")
    assert EncoderSpec("paraphrase-multilingual-MiniLM-L12-v2").reads("陶芸")

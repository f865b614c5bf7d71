"""Field case 1: what is only supposed is no fact."""

import pytest

from jepa_memory.extraction.rules import rule_facts


@pytest.mark.parametrize(
    "opening",
    [
        "For the sake of argument,",
        "Just for argument's sake",
        "As a thought experiment,",
        "Hypothetical:",
        "Hypothetical question:",
        "In a hypothetical scenario,",
        "In an alternate universe",
        "Picture this:",
    ],
)
def test_a_supposition_gives_no_fact(opening):
    assert [fact.text for fact in rule_facts(f"I live in Oslo. {opening} I am a vegan")] == ["I live in Oslo"]

"""Categories by example: for the user's own, and for facts that the reader cannot read."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np

from jepa_memory.encoders import Array, Encoder, unit

_EXAMPLES = {
    "personal": """My name is Ana|I'm 34 years old|I live in Leeds|I moved to Denver|I grew up in a village
        I work at a bank|I'm a teacher|I study law at university|My boss promoted me|My sister has two children
        I'm married|My best friend is called Tom|I have a dog|I take medicine for asthma|My knee hurts
        I'm allergic to pollen|My birthday is in June|I rent a small apartment|I speak Spanish|I'm saving money
        I'm shy and anxious|I work night shifts|I have a deadline on Friday|My salary barely covers the bills
        I was diagnosed with high blood pressure|My parents visit on Sundays|Our house has a small garden""",
    "food": """I love Thai food|I'm allergic to peanuts|I'm vegetarian|I don't eat pork|I drink black coffee
        I cook dinner at home|I bake bread|I hate mushrooms and olives|My favourite dish is ramen
        I like red wine|Dairy upsets my stomach|I love chocolate and fruit|Suggest a snack or a restaurant
        I like fish and spicy curry""",
    "travel": """I'm going to Tokyo|I'm visiting Italy next month|I prefer window seats on flights|I've been to Peru
        I booked a hotel|My passport expires soon|We go camping on vacation|I get seasick|I take the train
        I went to Paris last summer|Plan a weekend trip|I want to see Iceland""",
    "misc": """I play the guitar|I like jazz music|I read science fiction|I watch horror movies|I play video games
        I run every morning|I love football|I paint and knit|My favourite colour is green|My laptop runs Linux
        I code in Python|I prefer short answers|I like gardening and hiking|I drive an old car|I like rainy weather
        I collect stamps|I go to dance classes|I swim and ski|I avoid social media""",
}
CATEGORIES = tuple(_EXAMPLES)

_PRIOR = np.array([0.03, -0.05, -0.08, 0.0], np.float32)  # the narrow categories need more evidence
_CUSTOM_THRESHOLD = 0.2  # resemblance below which a user's category is not even considered
_CUSTOM_MARGIN = 0.1  # a user's category is narrower than ours, so it wins a close call


class Categorizer:
    def __init__(self, encoder: Encoder, categories: Mapping[str, Sequence[str]] = MappingProxyType({})) -> None:
        self._encoder = encoder
        self._custom = categories
        self.names = tuple(dict.fromkeys([*CATEGORIES, *categories]))

    @cached_property
    def _centred_examples(self) -> tuple[Array, list[Array]]:
        """The examples' mean, and each category's examples around it: centring makes encoders comparable."""
        built_in = [[text.strip() for text in re.split(r"[|\n]", listed)] for listed in _EXAMPLES.values()]
        groups = [self._encoder.documents(examples) for examples in (*built_in, *self._custom.values())]
        mean = np.concatenate(groups[: len(CATEGORIES)]).mean(axis=0)
        return mean, [unit(group - mean) for group in groups]

    def predict(self, vector: Array, read: str = "", *, settled: bool = False) -> str:
        """Choose a category. `read` is the reader's, which a user's own can overrule, or if `settled` the LLM's."""
        if read and (settled or not self._custom):
            return read
        mean, groups = self._centred_examples
        centred = unit(vector - mean)
        similarity = np.array([((group @ centred).max() + unit(group.mean(axis=0)) @ centred) / 2 for group in groups])
        built_in, custom = np.split(similarity, [len(CATEGORIES)])
        if custom.size and custom.max() > max(built_in.max() - _CUSTOM_MARGIN, _CUSTOM_THRESHOLD):
            return list(self._custom)[custom.argmax()]
        return read or CATEGORIES[(built_in + _PRIOR).argmax()]

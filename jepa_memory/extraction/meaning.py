"""The content words of a fact."""

import re


def topic(text: str) -> frozenset[str]:
    return frozenset(word[:5] for word in re.findall(r"[a-z0-9]{3,}|[^\W\u0000-\u007f\u3040-\u309f]", text.lower()))

"""Cases that the shipped reader is known to get wrong. They keep their right values, and are mended with data."""

import pytest

from tests.support import FIXTURES

KNOWN = set((FIXTURES / "reader-mistakes.txt").read_text(encoding="utf-8").splitlines())


def with_known_mistakes(cases):
    def marked(case):
        values = case if isinstance(case, tuple) else (case,)
        known = values[0].replace("\n", "\\n").replace("\r", "\\r") in KNOWN
        return pytest.param(*values, marks=[pytest.mark.xfail(reason="a known mistake of the reader")] * known)

    return [marked(case) for case in cases]

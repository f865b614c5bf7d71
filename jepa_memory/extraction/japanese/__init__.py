"""Japanese facts, read by rules: the trained reader knows only English."""

from jepa_memory.extraction.japanese.clauses import facts, is_japanese
from jepa_memory.extraction.japanese.meaning import describe, relation

__all__ = ["describe", "facts", "is_japanese", "relation"]

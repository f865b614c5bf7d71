"""From messages to facts, and how a new fact bears on the old ones."""

from jepa_memory.extraction.candidates import Candidate, Extraction, ExtractionSettings
from jepa_memory.extraction.categories import Categorizer
from jepa_memory.extraction.extractor import Extractor
from jepa_memory.extraction.plans import expiry
from jepa_memory.extraction.profile import profile_fields
from jepa_memory.extraction.relations import Claims, Relation, relate

__all__ = [
    "Candidate",
    "Categorizer",
    "Claims",
    "Extraction",
    "ExtractionSettings",
    "Extractor",
    "Relation",
    "expiry",
    "profile_fields",
    "relate",
]

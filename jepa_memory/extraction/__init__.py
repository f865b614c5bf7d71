"""From messages to facts, and how a new fact bears on the old ones."""

from jepa_memory.extraction.candidates import Candidate, Extraction, ExtractionSettings
from jepa_memory.extraction.categories import Categorizer
from jepa_memory.extraction.masking import mask

__all__ = ["Candidate", "Categorizer", "Extraction", "ExtractionSettings", "mask"]

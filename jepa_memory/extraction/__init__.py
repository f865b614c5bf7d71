"""From messages to facts, and how a new fact bears on the old ones."""

from jepa_memory.extraction.candidates import Candidate, Extraction, ExtractionSettings
from jepa_memory.extraction.extractor import Extractor, question_in
from jepa_memory.extraction.judge import Judge

__all__ = ["Candidate", "Extraction", "ExtractionSettings", "Extractor", "Judge", "question_in"]

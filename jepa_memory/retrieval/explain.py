"""Which words of a memory the predictor matched."""

import numpy as np

from jepa_memory.encoders import Encoder, decode
from jepa_memory.records import Record
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.retrieval.checkpoint import Checkpoint
from jepa_memory.retrieval.index import Index
from jepa_memory.retrieval.passages import texts_of
from jepa_memory.retrieval.query import Query
from jepa_memory.retrieval.scan import Scan

_TELLING = 0.2  # the cosine from which a match is more than the nearest of unrelated words


def matched_words(
    index: Index, query: Query, checkpoint: Checkpoint, encoder: Encoder, record: Record
) -> list[tuple[str, str]]:
    """Pairs of a query's word and the memory's that it found, those that count most first. No stop words."""
    scan = Scan(index, record.kind, query, checkpoint.predictor, checkpoint.whitening)
    prediction, (places, _) = scan.prediction, scan.read_tokens
    if not prediction.trust or len(prediction.tokens) != len(places):
        return []
    texts = texts_of(encoder, record)
    text = texts[min(scan.passages(np.array([index.row(record.id)])).item(), len(texts) - 1)]
    (encoded,) = encoder.document_tokens([text])
    tokens, _ = decode([encoded.codes], len(encoded.vector))
    if checkpoint.predictor.projects:
        _, tokens = checkpoint.predictor.project(encoded.vector[None], tokens)
    cosines, words = prediction.tokens @ tokens.T, encoded.words(text)  # [T, M]
    pairs: dict[str, str] = {}
    for token in np.argsort(-prediction.weights * cosines.max(axis=1)):
        asked, found = query.words[places[token]], words[cosines[token].argmax()]
        if cosines[token].max() >= _TELLING and terms(asked) and terms(found):
            pairs.setdefault(asked, found)
    return list(pairs.items())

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

_MIN_COSINE = 0.2  # below this, a match is only the nearest of unrelated words


def matched_words(
    index: Index, query: Query, checkpoint: Checkpoint, encoder: Encoder, record: Record
) -> list[tuple[str, str]]:
    """Pair the query's words with the memory's words that they matched, strongest first, without stop words."""
    scan = Scan(index, record.kind, query, checkpoint.predictor, checkpoint.whitening)
    prediction = scan.prediction
    places, _ = scan.read_tokens
    if not prediction.trust or len(prediction.tokens) != len(places):
        return []
    texts = texts_of(encoder, record)
    passage = scan.passages(np.array([index.row(record.id)])).item()
    text = texts[min(passage, len(texts) - 1)]
    (encoded,) = encoder.document_tokens([text])
    tokens, _ = decode([encoded.codes], len(encoded.vector))
    if checkpoint.predictor.projects:
        _, tokens = checkpoint.predictor.project(encoded.vector[None], tokens)
    cosines = prediction.tokens @ tokens.T  # [T, M]
    words = encoded.words(text)
    pairs: dict[str, str] = {}
    for token in np.argsort(-prediction.weights * cosines.max(axis=1)):
        asked, found = query.words[places[token]], words[cosines[token].argmax()]
        if cosines[token].max() >= _MIN_COSINE and terms(asked) and terms(found):
            pairs.setdefault(asked, found)
    return list(pairs.items())

"""How well a candidate's tokens fit the predicted ones."""

import numpy as np

from jepa_memory.encoders import Array
from jepa_memory.retrieval.scan import Rows, Scan
from jepa_memory.retrieval.signals import Signals, group

_MATCHED = 64  # candidates whose tokens are compared. The others get the lowest value among these
_SHARPNESS = 10  # a token's credit falls by e for each tenth of a cosine under its best match


@group("tokens", "tokens", "tokens_gap", "tokens_trusted", "tokens_best", "tokens_window", "tokens_before", "score_gap")
def _tokens(scan: Scan, rows: Rows) -> Signals:
    if not scan.reranks:
        return {}
    matched, weights, trust = rows[:_MATCHED], scan.prediction.weights, scan.prediction.trust
    match = scan.match(matched)
    gap = match.tokens - match.tokens.max()
    credit = np.exp(_SHARPNESS * (match.by_token - match.by_token.max(axis=0)))  # [C, T]
    signals = {
        "tokens": match.tokens,
        "tokens_gap": gap,
        "tokens_trusted": trust * (match.tokens - match.tokens.mean()) / (match.tokens.std() + 0.02),
        "tokens_best": credit @ weights,
        "score_gap": match.score - match.score.max(),
    }
    if scan.kind == "message":
        before, after = (_of_neighbours(credit, matched, scan.part[side][matched]) for side in ("previous", "next"))
        signals["tokens_before"] = before @ weights
        signals["tokens_window"] = np.maximum(np.maximum(before, after), credit) @ weights
    table = np.array(list(signals.values()))  # [S, C]
    rest = np.repeat(table.min(axis=1, keepdims=True), len(rows) - len(matched), axis=1)
    return dict(zip(signals, np.hstack([table, rest]), strict=True))


def _of_neighbours(values: Array, rows: Rows, neighbours: Rows) -> Array:
    """[C, T] each row's neighbour's values, or zeros where it is not among the rows."""
    found: Array = (neighbours[:, None] == rows).astype(np.float32) @ values
    return found

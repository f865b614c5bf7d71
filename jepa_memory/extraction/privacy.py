"""A linear probe on a query's tokens, which spares most searches the reader's check for a request for privacy."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from jepa_memory.encoders import Array, Encoder

PROBE = "privacy.safetensors"  # in a reader's folder
_SUSPECT = -3  # log odds; so low that about a tenth of ordinary queries reach it


def may_be_private(folder: Path, encoder: Encoder, tokens: NDArray[np.floating]) -> bool:
    """Whether the reader should check a query for a privacy request. Always, without a probe for this encoder."""
    probe = _load(folder, encoder.version)
    return not probe or bool((tokens @ probe["weight"] + probe["bias"]).max() > _SUSPECT)


@cache
def _load(folder: Path, encoder: str) -> dict[str, Array]:
    path = folder / PROBE
    if not path.is_file():
        return {}
    with safe_open(path, "np") as file:
        return {name: file.get_tensor(name) for name in ("weight", "bias") if file.metadata()["encoder"] == encoder}

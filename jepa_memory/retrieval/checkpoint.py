"""A checkpoint: safetensors weights beside a JSON description. Nothing in it is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from jepa_memory.encoders import Array, EncoderSpec
from jepa_memory.errors import CheckpointError, first_line
from jepa_memory.files import bundled, write_atomically
from jepa_memory.retrieval.predictor import PREDICTOR_PARTS, TURNS, Predictor
from jepa_memory.retrieval.ranker import RANKER_PARTS, Ranker
from jepa_memory.retrieval.signals import NAMES
from jepa_memory.retrieval.whitening import Whitening

FORMAT = 1
DESCRIPTION = "checkpoint.json"
_MODELS = {"predictor": PREDICTOR_PARTS, "hybrid": RANKER_PARTS, "full": RANKER_PARTS}


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    encoder: EncoderSpec
    width: int
    whitening: Whitening = field(default_factory=Whitening)
    predictor: Predictor = field(default_factory=Predictor)
    rankers: Mapping[str, Ranker] = field(default_factory=dict)  # "hybrid" and "full"
    config: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)  # fingerprints of what it was trained on
    metrics: Mapping[str, Any] = field(default_factory=dict)

    def require(self, encoder: EncoderSpec) -> None:
        if encoder != self.encoder:
            raise CheckpointError(
                f"The checkpoint was trained for {self.encoder}, not {encoder}. "
                f"Use that encoder, or train one with `jepa-memory train encoder.name={encoder.name}`."
            )

    def save(self, path: str | Path) -> None:
        """Write to a folder, which is always whole: the description names its weights by hash, and is written last."""
        folder = Path(path).expanduser()
        description, weights = self._parts()
        name = _weights_name(description)
        write_atomically(folder / name, weights)
        write_atomically(folder / DESCRIPTION, json.dumps(description, indent=1).encode() + b"\n")
        for stale in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
            if stale.name != name:
                stale.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | Path) -> "Checkpoint":
        """Read a folder, or the shipped checkpoint for "default"."""
        folder = bundled("checkpoints") / "default" if path == "default" else Path(path).expanduser()
        if not (folder / DESCRIPTION).is_file():
            raise CheckpointError(f"{folder} holds no {DESCRIPTION}. Give the folder that training wrote.")
        try:
            description = _supported(json.loads((folder / DESCRIPTION).read_bytes()))
            return cls._from_parts(description, (folder / _weights_name(description)).read_bytes())
        except _DAMAGE as error:
            raise _damaged(f"The checkpoint {folder}", error) from error

    def to_bytes(self) -> bytes:
        description, weights = self._parts()
        return json.dumps(description).encode() + b"\n" + weights

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        description, _, weights = data.partition(b"\n")
        try:
            return cls._from_parts(_supported(json.loads(description)), weights)
        except _DAMAGE as error:
            raise _damaged("A checkpoint in the store", error) from error

    def _parts(self) -> tuple[dict[str, Any], bytes]:
        parts = {"predictor": self.predictor.weights} | {name: each.weights for name, each in self.rankers.items()}
        flat = {f"{part}.{name}": values for part, tensors in parts.items() for name, values in tensors.items()}
        weights = safetensors.numpy.save({key: np.ascontiguousarray(each, np.float32) for key, each in flat.items()})
        description = {
            "format": FORMAT,
            "encoder": asdict(self.encoder),
            "width": self.width,
            "whitening": asdict(self.whitening),
            "signals": NAMES,
            "sha256": hashlib.sha256(weights).hexdigest(),
            "config": self.config,
            "metrics": self.metrics,
            "data": self.data,
        }
        return description, weights

    @classmethod
    def _from_parts(cls, description: dict[str, Any], weights: bytes) -> "Checkpoint":
        if hashlib.sha256(weights).hexdigest() != description["sha256"]:
            raise ValueError("its weights are cut short or belong to another checkpoint")
        parts: dict[str, dict[str, Array]] = {}
        for key, values in safetensors.numpy.load(weights).items():
            part, _, name = key.partition(".")
            if not any(name in names for names in _MODELS.get(part, ())):
                raise _unknown(f"weights {key!r}")
            parts.setdefault(part, {})[name] = values
        for part, tensors in parts.items():
            missing = [name for names in _MODELS[part] if names & tensors.keys() for name in names - tensors.keys()]
            if missing:
                raise KeyError(f"{part}.{min(missing)}")
        predictor = Predictor(parts.pop("predictor", {}))
        signals = description["signals"] if parts else []
        for name in signals:
            if name not in NAMES:
                raise _unknown(f"signal {name!r}")
        try:
            rankers = {name: Ranker.aligned(tensors, signals, description["width"]) for name, tensors in parts.items()}
        except ValueError as error:
            raise ValueError("its weights have the wrong shape") from error
        checkpoint = cls(
            encoder=EncoderSpec(**description["encoder"]),
            width=description["width"],
            whitening=Whitening(**description["whitening"]),
            predictor=predictor,
            rankers=rankers,
            config=dict(description["config"]),
            data=dict(description["data"]),
            metrics=dict(description["metrics"]),
        )
        checkpoint._try_out()
        return checkpoint

    def _try_out(self) -> None:
        """Run each model once, so that bad weights fail at loading and not in somebody's search."""
        vector, signals = np.full(self.width, 1 / self.width, np.float32), np.zeros((2, len(NAMES)), np.float32)
        try:
            outputs = [self.predictor(vector, np.tile(vector, (TURNS, 1)))]
            scores = [ranker.scores(vector, [signals])[0] for ranker in self.rankers.values()]
        except ValueError as error:
            raise ValueError("its weights have the wrong shape") from error
        if not np.isfinite(np.concatenate([*outputs, *scores])).all():
            raise ValueError("its weights are not finite")


_DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, SafetensorError)


def _supported(description: dict[str, Any]) -> dict[str, Any]:
    if description["format"] > FORMAT:
        raise CheckpointError(
            f"The checkpoint has format {description['format']}, and this version reads up to {FORMAT}. "
            "Upgrade jepa-memory."
        )
    return description


def _unknown(what: str) -> CheckpointError:
    return CheckpointError(
        f"This version does not know the checkpoint's {what}. Upgrade jepa-memory, or train it again."
    )


def _weights_name(description: dict[str, Any]) -> str:
    return f"weights-{bytes.fromhex(description['sha256']).hex()[:12]}.safetensors"


def _damaged(what: str, error: Exception) -> CheckpointError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
    return CheckpointError(f"{what} is damaged ({cause}). Restore it from a copy, or train it again.")

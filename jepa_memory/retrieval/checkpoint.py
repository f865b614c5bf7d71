"""A checkpoint: safetensors weights beside a JSON description. Nothing in it is pickled."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from jepa_memory.encoders import Array, EncoderSpec
from jepa_memory.errors import CheckpointError, first_line
from jepa_memory.files import bundled, write_atomically
from jepa_memory.retrieval import format1
from jepa_memory.retrieval.predictor import Exported, Inputs, Predictor
from jepa_memory.retrieval.query import TURNS
from jepa_memory.retrieval.ranker import RANKER_PARTS, Ranker
from jepa_memory.retrieval.signals import NAMES
from jepa_memory.retrieval.whitening import Whitening

FORMAT = 2
DESCRIPTION = "checkpoint.json"
SHIPPED = {EncoderSpec(): "default", EncoderSpec("paraphrase-multilingual-MiniLM-L12-v2"): "multilingual"}
_WEIGHT_NAMES = {"predictor": format1.PARTS, "hybrid": RANKER_PARTS, "full": RANKER_PARTS}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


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
    carries_encoder: bool = False  # the encoder was fine-tuned too, so its folder is saved with the checkpoint

    def require(self, encoder: EncoderSpec) -> None:
        if encoder != self.encoder:
            raise CheckpointError(
                f"The checkpoint was trained for {self.encoder}, not {encoder}. "
                "Use that encoder, to which `jepa-memory reindex` moves a store, "
                f"or train one with `jepa-memory train encoder.name={encoder.name}`."
            )

    def save(self, path: str | Path) -> None:
        """Write to a folder, safely against a crash: the description names its weights by hash, and is written last."""
        folder = Path(path).expanduser()
        description, weights = self._parts()
        if self.carries_encoder:
            description["encoder"]["name"] = _copy_encoder(Path(self.encoder.name), folder)
        name = _weights_name(description)
        write_atomically(folder / name, weights)
        write_atomically(folder / DESCRIPTION, json.dumps(description, indent=1).encode() + b"\n")
        for stale in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
            if stale.name != name:
                stale.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | Path) -> "Checkpoint":
        """Read a folder, a Hugging Face repository, or a shipped checkpoint by its name."""
        folder = _folder(path)
        if not (folder / DESCRIPTION).is_file():
            raise CheckpointError(f"{folder} holds no {DESCRIPTION}. Give the folder that training wrote.")
        try:
            description = _supported(json.loads((folder / DESCRIPTION).read_bytes()))
            checkpoint = cls._from_parts(description, (folder / _weights_name(description)).read_bytes())
            if not checkpoint.carries_encoder:
                return checkpoint
            carried = (folder / Path(checkpoint.encoder.name).name).resolve(strict=True)
            return replace(checkpoint, encoder=replace(checkpoint.encoder, name=str(carried)))
        except _LOAD_ERRORS as error:
            raise _damaged(f"The checkpoint {folder}", error) from error

    def to_bytes(self) -> bytes:
        description, weights = self._parts()
        return json.dumps(description).encode() + b"\n" + weights

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        description, _, weights = data.partition(b"\n")
        try:
            return cls._from_parts(_supported(json.loads(description)), weights)
        except _LOAD_ERRORS as error:
            raise _damaged("A checkpoint in the store", error) from error

    def _parts(self) -> tuple[dict[str, Any], bytes]:
        parts = {"predictor": self.predictor.weights} | {name: each.weights for name, each in self.rankers.items()}
        flat = {f"{part}.{name}": values for part, tensors in parts.items() for name, values in tensors.items()}
        arrays = {key: np.array(each, order="C") for key, each in flat.items()}
        graphs = {f"graph.{name}": np.frombuffer(graph, np.uint8) for name, graph in self.predictor.graphs.items()}
        weights = safetensors.numpy.save(arrays | graphs)
        description = {
            "format": FORMAT,
            "encoder": asdict(self.encoder),
            "carries_encoder": self.carries_encoder,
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
            parts.setdefault(part, {})[name] = values
        graphs = {name: values.tobytes() for name, values in parts.pop("graph", {}).items()}
        for part in sorted(parts.keys() - ({"predictor"} if graphs else set())):
            _require_complete(part, parts[part])
        predictor_class = Exported if graphs else format1.Format1
        predictor = predictor_class(parts.pop("predictor", {}), graphs)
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
            carries_encoder=bool(description.get("carries_encoder")),
        )
        checkpoint._check_models_run()
        return checkpoint

    def _check_models_run(self) -> None:
        """Run each model once, so that bad weights fail at loading and not in somebody's search."""
        vector = np.full(self.width, 1 / self.width, np.float32)
        signals = np.zeros((2, len(NAMES)), np.float32)
        tokens = np.tile(vector, (TURNS, 1))
        query = Inputs(vector, earlier=tokens, tokens=tokens, rarity=tokens[:, 0].copy(), store=np.zeros(2, np.float32))
        try:
            outputs: list[Any] = list(self.predictor(query))
            outputs += self.predictor.project(tokens, tokens) if self.predictor.projects else ()
            outputs += [ranker.scores(vector, [signals])[0] for ranker in self.rankers.values()]
        except KeyError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base
            raise ValueError("its weights have the wrong shape") from error
        if not all(np.isfinite(output).all() for output in outputs):
            raise ValueError("its weights are not finite")


_LOAD_ERRORS = (OSError, ValueError, KeyError, TypeError, IndexError, SafetensorError)


def _folder(path: str | Path) -> Path:
    if path == "default" or (path in SHIPPED.values() and not Path(path).exists()):
        return bundled("checkpoints") / path
    folder = Path(path).expanduser()
    # A mistyped folder must not be looked for elsewhere, so a name whose first part exists here is a path.
    if not (isinstance(path, str) and _HUB_ID.fullmatch(path)) or folder.parent.exists():
        return folder
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(path, allow_patterns=[DESCRIPTION, "weights-*.safetensors", "encoder-*/*"]))
    except Exception as error:  # the hub's client raises its transport's errors as well as its own
        raise CheckpointError(
            f"{path} is no folder here, and cannot be had from Hugging Face ({first_line(error)}). Check the name."
        ) from error


def _copy_encoder(encoder: Path, folder: Path) -> str:
    """Copy a fine-tuned encoder into `folder`, and return its relative path. Earlier ones stay: stores may use them."""
    target = folder / encoder.name
    if not target.exists():
        try:
            shutil.copytree(encoder, folder / "encoder-partial", dirs_exist_ok=True).rename(target)
        except OSError as error:
            raise CheckpointError(f"Cannot write {target} ({first_line(error)}). Choose another folder.") from error
    return f"./{encoder.name}"


def _require_complete(part: str, weights: Mapping[str, Array]) -> None:
    groups = _WEIGHT_NAMES.get(part, ())
    unknown = weights.keys() - set().union(*groups)
    if unknown:
        raise _unknown(f"weights {f'{part}.{min(unknown)}'!r}")
    missing = [name for names in groups if names & weights.keys() for name in names - weights.keys()]
    if missing:
        raise KeyError(f"{part}.{min(missing)}")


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

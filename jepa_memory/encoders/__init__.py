"""Frozen sentence encoders."""

from functools import cache

from jepa_memory.encoders.base import DEFAULT_MODEL, Array, Encoder, EncoderSpec, unit
from jepa_memory.encoders.onnx import OnnxEncoder
from jepa_memory.encoders.tokens import Embedding, Encoded, decode
from jepa_memory.encoders.transformer import TransformerEncoder

__all__ = ["Array", "Embedding", "Encoded", "Encoder", "EncoderSpec", "decode", "load_encoder", "unit"]


@cache
def load_encoder(spec: EncoderSpec) -> Encoder:
    """One encoder per spec and process. Its weights load with the first text."""
    return OnnxEncoder(spec) if spec.name == DEFAULT_MODEL else TransformerEncoder(spec)

"""Builds the memory part of a prompt: pure functions over records."""

from jepa_memory.prompt.layers import ContextPolicy, Layers
from jepa_memory.prompt.packing import Context, pack
from jepa_memory.prompt.profile import build_profile

__all__ = ["Context", "ContextPolicy", "Layers", "build_profile", "pack"]

"""The layers of a prompt: pure functions over records."""

from jepa_memory.conversation.compression import Condensed, compress, compression_due
from jepa_memory.conversation.layers import ContextPolicy, Layers
from jepa_memory.conversation.packing import Context, pack
from jepa_memory.conversation.profile import build_profile
from jepa_memory.conversation.summary import Summary, summarize
from jepa_memory.conversation.tokens import count_tokens

__all__ = [
    "Condensed",
    "Context",
    "ContextPolicy",
    "Layers",
    "Summary",
    "build_profile",
    "compress",
    "compression_due",
    "count_tokens",
    "pack",
    "summarize",
]

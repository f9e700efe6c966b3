"""MDMLP and MDAttnTool (arXiv 2205.14477) on Keras alone."""

from .attention_tool import MDAttnTool, attach_attention_tool, attention_maps
from .layers import MDBlock, MDLayer, MixerBlock, OverlapPatchEmbedding, gelu
from .model import PRESETS, mdmlp
from .torch_weights import set_torch_weights

__all__ = [
    "PRESETS",
    "MDAttnTool",
    "MDBlock",
    "MDLayer",
    "MixerBlock",
    "OverlapPatchEmbedding",
    "attach_attention_tool",
    "attention_maps",
    "gelu",
    "mdmlp",
    "set_torch_weights",
]

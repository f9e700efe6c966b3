"""The models that only the papers' studies need. The library's registry loads them by name."""

from zach_keras.models import ModelSpec
from zach_keras.models.pretrained.checkpoints import loader

from . import mil
from .as_mlp import as_mlp
from .gmlp import gmlp
from .mambaout import mambaout_tiny
from .minimal_vit import minimal_vit
from .mlp_mixer import mlp_mixer
from .resmlp import resmlp
from .resnet20 import resnet20
from .swin import swin_tiny
from .vip import vip
from .vit_tiny import vit_tiny

_SWIN = loader("timm/swin_tiny_patch4_window7_224.ms_in1k")

SPECS = (
    ModelSpec("abmil", mil.abmil, xla_on_cpu=True),
    ModelSpec("cnn-abmil", mil.cnn_abmil),
    ModelSpec("transmil", mil.transmil, micro_batch=lambda shape: 4),
    ModelSpec("minimal-vit", minimal_vit, xla_on_cpu=True, micro_batch=lambda shape: 4),
    ModelSpec("swin-tiny", swin_tiny, load_pretrained=_SWIN),
    ModelSpec("mambaout-tiny", mambaout_tiny, load_pretrained=loader("timm/mambaout_tiny.in1k")),
    ModelSpec("resnet20", resnet20),
    ModelSpec("vit-tiny", vit_tiny),
    ModelSpec("as-mlp", as_mlp),
    ModelSpec("gmlp", gmlp),
    ModelSpec("resmlp", resmlp),
    ModelSpec("vip", vip),
    ModelSpec("mlp-mixer", mlp_mixer),
)
"""Each has a `StudyModel` in `zach_keras.models`, which gives its groups and its place in lists."""

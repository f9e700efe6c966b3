"""The models, and the table that registers them."""

import functools

from ..decoding.rule import USUAL_SIDE
from ..inputs import KINDS
from . import mdmlp
from .compact_cnn import compact_cnn, zach_vit_plus
from .linear import logreg
from .pretrained import vit
from .pretrained.applications import APPLICATIONS
from .pretrained.checkpoints import loader
from .pretrained.convnext import convnext_layers
from .pretrained.resnet import load_resnet50, resnet18, resnet50
from .registry import ModelSpec, StudyModel, create_model, list_models, model_spec, register_model
from .zach_vit import set_reference_weights, zach_vit

__all__ = [
    "ModelSpec",
    "compact_cnn",
    "create_model",
    "list_models",
    "model_spec",
    "register_model",
    "set_reference_weights",
    "zach_vit",
    "zach_vit_plus",
]

_SCRATCH = ("all", "scratch")
_PRETRAINED = ("all", "pretrained")
_DINO = loader("facebook/dinov2-small", vit.from_transformers, "Apache-2.0")
_CONVNEXT = loader("timm/convnext_tiny.fb_in22k", licence="Apache-2.0")
_DEIT = loader("timm/deit_small_patch16_224.fb_in1k")
_VIT = loader("google/vit-base-patch16-224", vit.from_transformers)
_STUDY = ("mdmlp-study",)

_SPECS: tuple[ModelSpec | StudyModel, ...] = (
    ModelSpec(
        "zach-vit",
        functools.partial(zach_vit, resize=224),
        _SCRATCH,
        xla_on_cpu=True,
        micro_batch=lambda shape: 8,
    ),
    ModelSpec(
        "compact-cnn", compact_cnn, side=USUAL_SIDE, kinds=tuple(KINDS), small=True, takes_stem=True
    ),
    ModelSpec("zach-vit-plus", zach_vit_plus, side=USUAL_SIDE, kinds=tuple(KINDS), takes_stem=True),
    ModelSpec("logreg", logreg, ("frozen",), logistic_c=1.0, kinds=("image", "volume")),
    StudyModel("abmil", _SCRATCH),
    StudyModel("cnn-abmil", (*_SCRATCH, "frozen")),
    StudyModel("transmil", _SCRATCH),
    StudyModel("minimal-vit", _SCRATCH),
    *(
        ModelSpec(name, application.build, _PRETRAINED, load_pretrained=application.load)
        for name, application in APPLICATIONS.items()
    ),
    ModelSpec(
        "resnet50",
        resnet50,
        _PRETRAINED,
        load_pretrained=load_resnet50,
        file_options=lambda path: {"publisher": "keras"} if path.suffix == ".h5" else {},
    ),
    ModelSpec("deit-small", vit.deit_small, _PRETRAINED, load_pretrained=_DEIT),
    StudyModel("swin-tiny", _PRETRAINED),
    ModelSpec("vit-b16", vit.vit_b16, _PRETRAINED, load_pretrained=_VIT),
    StudyModel("mambaout-tiny", _PRETRAINED),
    ModelSpec("dinov2-small", vit.dinov2_small, ("frozen",), logistic_c=0.1, load_pretrained=_DINO),
    *(
        ModelSpec(
            name,
            factory,
            ("frozen",),
            logistic_c=0.0025,
            load_pretrained=load,
            side=224,
            learns_site_changes=True,
        )
        for name, factory, load in (
            ("dinov2-layers", vit.dinov2_layers, _DINO),
            ("convnext-layers", convnext_layers, _CONVNEXT),
        )
    ),
    ModelSpec(
        "resnet18",
        resnet18,
        load_pretrained=loader("timm/resnet18.a1_in1k", licence="Apache-2.0"),
        side=160,
    ),
    ModelSpec("mdmlp", mdmlp.mdmlp, _STUDY, xla_on_cpu=True, micro_batch=mdmlp.micro_batch),
    *(
        StudyModel(name, _STUDY)
        for name in ("resnet20", "vit-tiny", "as-mlp", "gmlp", "resmlp", "vip", "mlp-mixer")
    ),
)

for _spec in _SPECS:
    register_model(_spec)

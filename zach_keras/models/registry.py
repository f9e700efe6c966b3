"""Every model by name."""

import contextlib
import dataclasses
import difflib
import importlib
import inspect
import json
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

import mdmlp_keras

from ..common import from_benchmarks
from ..errors import InputError, arg
from ..files import PathLike, checksum
from ..inputs import KINDS, kind_of
from ..inputs.kind import InputKind
from ..layers import SelfAttention
from .cases import over_cases
from .copying import copy_of
from .parts import walk
from .signature import is_packaged, signature_of
from .trained import load_model, network_of


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """How to build and train one model.

    Attributes:
        name: The model's name in commands and results.
        factory: Takes `input_shape` and `num_classes`; returns a model from raw pixels to
            probabilities or logits.
        groups: Names that select it together with others.
        xla_on_cpu: Whether XLA makes it faster on a CPU.
        micro_batch: Given the image shape, how many images a CPU should work on at once.
        logistic_c: If set, the head is fitted by scikit-learn with this C, whatever the recipe.
        load_pretrained: Loads the publisher's weights, or a local copy of them if given a path,
            and returns a description of what it loaded.
        fixed: The factory always builds the same thing, so what is compiled for it can be kept.
        side: `train` reads files at about this many pixels a side, and keeps their shape.
        kinds: The inputs that the factory takes. One for images is wrapped to take cases.
        file_options: The options that a publisher's weights file calls for.
        learns_site_changes: Whether its linear head is also fitted to a changed copy of each image.
        small: It is a few narrow convolutions. On a CPU, one fit cannot fill many cores, and the
            work between the convolutions is worth compiling.
        takes_stem: The network has no pretrained weights of its own, so "pretrained" puts a frozen
            MobileNet stem and its head beside it.
    """

    name: str
    factory: Callable[..., keras.Model]
    groups: tuple[str, ...] = ()
    xla_on_cpu: bool = False
    micro_batch: Callable[[Sequence[int]], int] | None = None
    logistic_c: float | None = None
    load_pretrained: Callable[[keras.Model, Path | None], str] | None = None
    fixed: bool = True
    side: int | None = None
    kinds: tuple[str, ...] = ("image",)
    file_options: Callable[[Path], dict[str, Any]] | None = None
    learns_site_changes: bool = False
    small: bool = False
    takes_stem: bool = False

    def check_kind(self, kind: InputKind) -> None:
        """A model of images takes cases through `over_cases`, unless it is fine-tuned whole."""
        is_whole = self.load_pretrained and self.logistic_c is None
        supported = self.kinds if is_whole else (*self.kinds, "case")
        kind.require(supported, self.name, f"Leave out {arg('model')} for the default.")

    def defaults(self) -> dict[str, Any]:
        """Give the factory's default options, as far as JSON can hold them."""
        options = {}
        for name, parameter in inspect.signature(self.factory).parameters.items():
            with contextlib.suppress(TypeError):
                options[name] = json.loads(json.dumps(parameter.default))
        return {k: v for k, v in options.items() if k not in ("input_shape", "num_classes")}

    def file_checksum(self) -> str | None:
        """Digest the file of a user's factory, so that no edited model passes for the old one."""
        source = getattr(inspect.getmodule(self.factory), "__file__", None)
        return checksum(source, "sha256") if is_import_path(self.name) and source else None

    def accepts(self, option: str) -> bool:
        return option in inspect.signature(self.factory).parameters

    def changed_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Give the options that differ from the defaults, as JSON values."""
        parameters = inspect.signature(self.factory).parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        known = [name for name in parameters if name not in ("input_shape", "num_classes")]
        if (unknown := sorted(set(options) - set(known))) and not open_ended:
            raise InputError(
                f"{self.name} has no option {unknown[0]}. It has: {', '.join(known) or 'none'}."
            )
        return {
            name: json.loads(json.dumps(value))
            for name, value in sorted(options.items())
            if name not in parameters
            or json.dumps(value) != json.dumps(parameters[name].default, default=repr)
        }


class StudyModel(NamedTuple):
    """A model that only the papers' studies need. `benchmarks.models` is imported for its spec."""

    name: str
    groups: tuple[str, ...]

    def spec(self) -> ModelSpec:
        specs = from_benchmarks("models", self.name).SPECS
        (found,) = (spec for spec in specs if spec.name == self.name)
        return dataclasses.replace(found, groups=self.groups)


_MODELS: dict[str, ModelSpec | StudyModel] = {}
_PRETRAINED: weakref.WeakSet[keras.Model] = weakref.WeakSet()
_LARGE = 1_000_000
"""Parameters. The models that the recipes train from scratch have fewer."""


def register_model(spec: ModelSpec | StudyModel) -> None:
    """Add a model to this process's registry."""
    if spec.name in _MODELS:
        raise ValueError(f"A model named {spec.name!r} is registered already.")
    _MODELS[spec.name] = spec


def list_models(group: str | None = None) -> list[str]:
    """List the names of all models, or of those in one group.

    Example:
        >>> zk.list_models("scratch")
        ['zach-vit', 'abmil', 'cnn-abmil', 'transmil', 'minimal-vit']
    """
    return [name for name, spec in _MODELS.items() if group is None or group in spec.groups]


def expand_groups(names: Sequence[str]) -> list[str]:
    """Replace each group's name by its models, and drop repeats."""
    return list(dict.fromkeys(model for name in names for model in list_models(name) or [name]))


def is_import_path(name: str) -> bool:
    """Tell whether a model's name is a user's own `package.module:function`."""
    return ":" in name


def _copies(model: keras.Model) -> ModelSpec:
    def factory(input_shape: tuple[int, ...], num_classes: int) -> keras.Model:
        if not model.built:
            model(np.zeros((1, *(side or 1 for side in input_shape)), "float32"))
        return copy_of(network_of(model), keras.config.dtype_policy().name, input_shape)

    name, kinds = network_of(model).name, tuple(KINDS)
    return ModelSpec(name, factory, xla_on_cpu=suits_xla(model), fixed=False, kinds=kinds)


def suits_xla(model: keras.Model) -> bool:
    """Tell whether XLA helps on a CPU.

    It speeds up our attention and mixing layers, and slows convolutions down.
    """
    kinds = {type(layer) for layer in walk(model)}
    known = all(
        kind.__module__.startswith(("keras", "zach_keras", "mdmlp_keras")) for kind in kinds
    )
    slow = any("Conv" in kind.__name__ or kind is keras.layers.Lambda for kind in kinds)
    return known and not slow and bool(kinds & {SelfAttention, mdmlp_keras.MDLayer})


def model_spec(name: str | keras.Model | ModelSpec) -> ModelSpec:
    """Look up a name, import a `package.module:function`, or stand for copies of a model."""
    if isinstance(name, ModelSpec):
        return name
    if isinstance(name, keras.Model):
        return _copies(name)
    if not isinstance(name, str):
        raise InputError(f"Give a model's name or a Keras model, not a {type(name).__name__}.")
    if name in _MODELS:
        entry = _MODELS[name]
        if isinstance(entry, StudyModel):
            entry = _MODELS[name] = entry.spec()
        return entry
    if is_import_path(name):
        module, _, function = name.partition(":")
        try:
            factory = getattr(importlib.import_module(module), function)
            inspect.signature(factory)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot import the model factory {name}: {error}. "
                "Install its package, or add its folder to PYTHONPATH."
            ) from error
        return ModelSpec(name, factory, fixed=False, kinds=("image", "volume"))
    close = difflib.get_close_matches(name, _MODELS, 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise InputError(
        f"There is no model named {name!r}.{hint} "
        f"Choose from {', '.join(_MODELS)}, or give package.module:function."
    )


def options_in(weights: object, spec: ModelSpec) -> dict[str, Any]:
    """Read the options that a file of weights was built with, whatever the defaults are now."""
    if not str(weights).endswith(".keras") or not Path(str(weights)).is_file():
        return spec.file_options(Path(str(weights))) if spec.file_options else {}
    model = load_model(str(weights))
    signature = signature_of(model) if is_packaged(model) else None
    return dict(signature.options) if signature and signature.model == spec.name else {}


def create_model(
    name: str | ModelSpec,
    input_shape: Sequence[int] = (224, 224, 3),
    num_classes: int = 9,
    weights: PathLike | None = None,
    **options: Any,
) -> keras.Model:
    """Build a model that takes raw pixels, 0-255, and returns probabilities.

    Args:
        name: One of `list_models()`, or `package.module:function`.
        input_shape: (height, width, channels). For cases, None comes first; for volumes, the depth.
        num_classes: Number of outputs.
        weights: None for random weights, "pretrained" for the publisher's, or a path.
        **options: Arguments of the model's factory.

    Example:
        >>> zk.create_model("mdmlp", (8, 8, 3), 2, depth=1).output_shape
        (None, 2)
    """
    spec = model_spec(name)
    spec.changed_options(options)
    options = options_in(weights, spec) | options
    spec.check_kind(kind := kind_of(input_shape))
    if num_classes == 1 and (spec.defaults() | options).get("classifier_activation") == "softmax":
        options = options | {"classifier_activation": None}
    wrapped = kind.name not in spec.kinds
    try:
        shape = tuple(input_shape[1:] if wrapped else input_shape)
        model = spec.factory(input_shape=shape, num_classes=num_classes, **options)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot build {spec.name}: {error}") from error
    if not isinstance(model, keras.Model) or not hasattr(model, "inputs"):
        raise InputError(f"{spec.name} must return a keras.Model that starts with a keras.Input.")
    model = over_cases(model, num_classes) if wrapped else model
    load_weights(spec, model, weights)
    if weights is not None and spec.load_pretrained:
        _PRETRAINED.add(model)
    return model


def is_pretrained(model: keras.Model) -> bool:
    """Tell whether `create_model` loaded a publisher's network, or a large one was trained.

    Training shows in a normalisation layer, whose scales all start equal.
    """
    scales = (getattr(layer, "gamma", None) for layer in walk(model))
    return model in _PRETRAINED or (
        model.built
        and model.count_params() > _LARGE
        and any(np.ptp(scale.numpy()) for scale in scales if isinstance(scale, keras.Variable))
    )


def load_weights(spec: ModelSpec, model: keras.Model, weights: PathLike | None) -> str:
    """Load starting weights into a model, and return a description of them for the record."""
    name = spec.name
    if weights is None:
        return "random"
    if weights == "pretrained":
        if spec.takes_stem:
            raise InputError(
                f"The pretrained stem stands beside {name}, and joins it after training. Give the "
                "weights to train, fit or prepare instead."
            )
        if spec.load_pretrained is None:
            raise InputError(f"{name} has no pretrained weights. Give a path, or start at random.")
        return spec.load_pretrained(model, None)
    path = Path(weights)
    if not path.is_file():
        raise InputError(f"There is no weights file at {path}.")
    try:
        if path.suffix == ".keras":
            model.set_weights(network_of(load_model(path)).get_weights())
        elif spec.load_pretrained is None:
            model.load_weights(path)
        else:
            spec.load_pretrained(model, path)
    except (ValueError, OSError, KeyError) as error:
        reason = str(error).strip().splitlines()[0][:300]
        raise InputError(f"{path} does not hold weights for this {name}: {reason}") from error
    return f"a file, sha256:{checksum(path, 'sha256')}"

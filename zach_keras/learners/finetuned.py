"""Starting a training run from an earlier model."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras

from ..data.dataset import Split
from ..data.signature import Signature
from ..errors import InputError, arg
from ..files import PathLike, checksum, model_file
from ..inference import seen
from ..inputs import KINDS
from ..models.copying import copy_of, fingerprint
from ..models.head import classifier_of, output_width
from ..models.registry import ModelSpec, is_import_path, list_models, model_spec
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model, network_of, stem_of
from ..training.recipes import Recipe
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Learner, Wrapper

RATE_FACTOR = 0.25
"""Fine-tuning takes this share of the recipe's learning rate."""


@dataclasses.dataclass(frozen=True)
class EarlierModel:
    """A trained model, and how to build its like."""

    model: keras.Model
    description: str

    @classmethod
    def open(cls, source: PathLike | keras.Model) -> "EarlierModel":
        model = image_model_of(load_model(source))
        if isinstance(source, keras.Model):
            return cls(model, f"an earlier model, sha256:{fingerprint(model)}")
        file = model_file(source)
        return cls(model, f"an earlier model, sha256:{checksum(file, 'sha256')}")

    @functools.cached_property
    def signature(self) -> Signature:
        return signature_of(self.model)

    def rebuilt(self, requested: Any, options: Mapping[str, Any]) -> tuple[ModelSpec, dict]:
        """Return a factory and its options. Without new options, it copies the stored network."""
        signature, network = self.signature, network_of(self.model)
        name = signature.model or requested or network.name
        if signature.selected:
            raise InputError(
                f"A model from {arg('model', name)} cannot be fine-tuned. Train it anew."
            )
        if requested not in (None, name):
            raise InputError(f"The earlier model is a {name}. Leave out {arg('model')}.")
        # A file must not decide what code is imported.
        if options and is_import_path(name) and requested is None:
            raise InputError(
                f"The earlier model was built by {name}. If you trust it, add {arg('model', name)}."
            )
        known = requested or name in list_models()
        spec = model_spec(name) if known else dataclasses.replace(model_spec(network), name=name)
        stored = dict(signature.options)
        if options:
            spec.changed_options(options)
            return spec, stored | dict(options)

        def copy(input_shape: tuple[int, ...], num_classes: int, **_: Any) -> keras.Model:
            classes = None if num_classes == signature.task.width else num_classes
            return copy_of(network, keras.config.dtype_policy().name, input_shape, classes)

        return dataclasses.replace(spec, factory=copy, fixed=False, kinds=tuple(KINDS)), stored

    def load_into(self, network: keras.Model, class_names: Sequence[str]) -> str:
        """Copy the weights. A class keeps its part of the classifier if its name is known."""
        earlier, known = network_of(self.model), self.signature.task.names
        scale, head = self.signature.classifier_scale, classifier_of(network)
        whole = head is None or output_width(network) != len(class_names)
        if whole and tuple(class_names) != known:
            raise InputError(f"This model can go on only with its classes: {', '.join(known)}.")
        by_class = () if head is None or whole else {id(variable) for variable in head.weights}
        values = network.get_weights()
        try:
            for index, (new, old) in enumerate(
                zip(network.weights, earlier.get_weights(), strict=True)
            ):
                if id(new) not in by_class:
                    values[index] = old
                    continue
                for column, name in enumerate(class_names):
                    kept = old[..., known.index(name)] / scale if name in known else 0
                    values[index][..., column] = kept
            network.set_weights(values)
        except (ValueError, IndexError) as error:
            raise InputError("The earlier model's weights do not fit these options.") from error
        return self.description


def slowed(recipe: Recipe) -> Recipe:
    """Lower a recipe's learning rates for fine-tuning."""
    pretrained = recipe.pretrained_learning_rate
    return recipe.replace(
        learning_rate=recipe.learning_rate * RATE_FACTOR,
        pretrained_learning_rate=pretrained and pretrained * RATE_FACTOR,
    )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FineTuned(Wrapper):
    """Another learner, started from an earlier model's weights.

    Attributes:
        earlier: The model to start from. The learner trains its `rebuilt` network.
        inherits_thresholds: Put the fit on the scale that the earlier thresholds were set on.
    """

    earlier: EarlierModel
    inherits_thresholds: bool = False

    def ancestors(self) -> dict[str, keras.Model]:
        return self.learner.ancestors() | {seen.EARLIER: self.earlier.model}

    def _started(self, names: Sequence[str]) -> Learner:
        load = functools.partial(self.earlier.load_into, class_names=names)
        return self.learner.replace(weights=load, stem=stem_of(self.earlier.model))

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        return self._started(()).settings(shape, width) | {"weights": self.earlier.description}

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        fitted = self._started(signature.task.names).fit(split, signature, tracking)
        if not self.inherits_thresholds:
            return fitted
        earlier, calibrator = self.earlier.signature, fitted.signature.task.calibrator()
        return fitted.adjusted(calibrator.inherited_scale(earlier.task, earlier.calibration))

"""Starting a training run from an earlier model."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from ..data.kinds import KINDS
from ..errors import InputError, arg
from ..files import PathLike, checksum
from ..inference.calibration import inherited_adjustment
from ..layers import ClassNames
from ..models.copying import copy_of, fingerprint
from ..models.head import classifier_of, output_width
from ..models.registry import ModelSpec, first_defaults, is_import_path, list_models, model_spec
from ..models.trained import class_names_of, load_model, network_of, views_of
from ..targets import Task, task_of
from .fit import FitResult
from .recipes import Recipe

RATE_FACTOR = 0.25
"""Fine-tuning takes this share of the recipe's learning rate."""

_FIRST_LOGIT_SCALE = 1.5


@dataclasses.dataclass(frozen=True)
class EarlierModel:
    """A trained model, and how to build its like."""

    model: keras.Model
    description: str

    @classmethod
    def open(cls, source: PathLike | keras.Model) -> "EarlierModel":
        model = load_model(source)
        if isinstance(source, keras.Model):
            return cls(model, f"an earlier model, sha256:{fingerprint(model)}")
        file = Path(source) / "model.keras" if Path(source).is_dir() else Path(source)
        return cls(model, f"an earlier model, sha256:{checksum(file, 'sha256')}")

    @property
    def names(self) -> ClassNames:
        return class_names_of(self.model)

    def rebuilt(self, requested: Any, options: Mapping[str, Any]) -> tuple[ModelSpec, dict]:
        """A factory and its options. Unless some are given, it copies the stored network."""
        details, network = self.names.details, network_of(self.model)
        name = details.get("model", requested or network.name)
        if name == "auto":
            raise InputError(
                f"A model from {arg('model', 'auto')} cannot be fine-tuned. Train it anew."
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
        stored = first_defaults(name) | details.get("options", {})
        if options:
            spec.changed_options(options)
            return spec, stored | dict(options)

        def copy(input_shape: tuple[int, ...], num_classes: int, **_: Any) -> keras.Model:
            classes = None if num_classes == len(self.names.names) else num_classes
            return copy_of(network, keras.config.dtype_policy().name, input_shape, classes)

        return dataclasses.replace(spec, factory=copy, fixed=False, kinds=tuple(KINDS)), stored

    def positive_class(self, class_names: Sequence[str]) -> str | None:
        """If it has one, and the new data still has that class."""
        names = self.names
        named = names.positive_class is not None or names.threshold is not None
        positive = names.names[names.positive]
        return positive if named and positive in class_names else None

    def thresholds(self, task: Task) -> dict[str, float]:
        """Those that a new model of this task can keep: a finding's, or its positive class's."""
        kept = task.questions() if task.independent else task.aims()
        earlier = task_of(self.names).thresholds() if self.names.task == task.name else {}
        return {name: threshold for name, threshold in earlier.items() if name in kept}

    def on_its_scale(self, fit: Callable[..., FitResult]) -> Callable[..., FitResult]:
        """`fit`, with the calibration that this model's thresholds were set on."""

        def adjusted(*arguments: Any, **options: Any) -> FitResult:
            fitted = fit(*arguments, **options)
            return fitted.adjusted(inherited_adjustment(self.names, class_names_of(fitted.model)))

        return adjusted

    def _baked_scale(self) -> float:
        """Format version 1 multiplied the tuned recipe's classifier, and did not say so."""
        details = self.names.details
        tuned = len(views_of(self.model)) > 1 or details.get("model") == "zach-vit-plus"
        first = "format_version" not in details and details.get("model") in list_models()
        return _FIRST_LOGIT_SCALE if first and tuned and len(self.names.names) > 2 else 1.0

    def load_into(self, network: keras.Model, class_names: Sequence[str]) -> str:
        """Copy the weights. A class keeps its part of the classifier if its name is known."""
        earlier, known = network_of(self.model), self.names.names
        head = classifier_of(network)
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
                    kept = old[..., known.index(name)] / self._baked_scale() if name in known else 0
                    values[index][..., column] = kept
            network.set_weights(values)
        except (ValueError, IndexError) as error:
            raise InputError("The earlier model's weights do not fit these options.") from error
        return self.description


def slowed(recipe: Recipe) -> Recipe:
    """The recipe at the rates for fine-tuning."""
    pretrained = recipe.pretrained_learning_rate
    return recipe.replace(
        learning_rate=recipe.learning_rate * RATE_FACTOR,
        pretrained_learning_rate=pretrained and pretrained * RATE_FACTOR,
    )

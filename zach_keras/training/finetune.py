"""Starting a training run from an earlier model."""

import dataclasses
from pathlib import Path
from typing import Any

import keras

from ..errors import InputError
from ..files import PathLike, checksum
from ..models.parts import walk
from ..models.registry import is_import_path
from ..models.trained import class_names_of, load_model, network_of

RATE_FACTOR = 0.25
"""Fine-tuning takes this share of the recipe's learning rate."""


@dataclasses.dataclass(frozen=True)
class Start:
    """An earlier model, and how to build its like."""

    model: keras.Model
    name: str
    options: dict[str, Any]
    description: str

    @classmethod
    def from_file(cls, path: PathLike, requested: str | None) -> "Start":
        model = load_model(path)
        details = class_names_of(model).details
        name = details.get("model", requested)
        if name is None:
            raise InputError(f"{path} does not say which model it is. Name it with --model.")
        if requested not in (None, name):
            raise InputError(f"{path} is a {name}, not a {requested}. Leave out --model.")
        # A file must not decide what code is imported.
        if is_import_path(name) and requested is None:
            raise InputError(f"{path} was built by {name}. If you trust it, add --model {name}.")
        file = Path(path) / "model.keras" if Path(path).is_dir() else Path(path)
        description = f"an earlier model, sha256:{checksum(file, 'sha256')}"
        return cls(model, name, details.get("options", {}), description)

    def load_into(self, network: keras.Model, class_names: tuple[str, ...]) -> str:
        """Copy the weights. A class keeps its part of the classifier if its name is known."""
        earlier, known = network_of(self.model), class_names_of(self.model).names
        dense = [layer for layer in walk(network) if isinstance(layer, keras.layers.Dense)]
        by_class = {id(variable) for layer in dense[-1:] for variable in layer.weights}
        values = network.get_weights()
        try:
            for index, (new, old) in enumerate(
                zip(network.weights, earlier.get_weights(), strict=True)
            ):
                if id(new) not in by_class:
                    values[index] = old
                    continue
                for column, name in enumerate(class_names):
                    if name in known:
                        values[index][..., column] = old[..., known.index(name)]
            network.set_weights(values)
        except ValueError as error:
            raise InputError("The earlier model's weights do not fit these options.") from error
        return self.description

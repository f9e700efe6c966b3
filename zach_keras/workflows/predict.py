"""Classes, probabilities and embeddings for image files."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from ..data.decoding.files import Decoding, decode_files
from ..data.sources.folder import find_images
from ..data.stores import Images
from ..errors import InputError
from ..files import PathLike, atomic, write_csv
from ..inference.predictor import Predictor
from ..layers import MeanOverViews
from ..models.parts import frozen_parts
from ..models.trained import class_names_of, load_model, network_of, views_of
from ..progress import progress


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """One row an image. `embeddings` is None unless they were asked for."""

    paths: list[str]
    labels: list[str]
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    embeddings: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def write_csv(self, path: PathLike, truth: Sequence[str] | None = None) -> None:
        """Columns: path, label, one for each class, and true_label if `truth` is given."""
        last = [] if truth is None else ["true_label"]
        header = [
            "path",
            "label",
            *class_columns(self.class_names, ["path", "label", *last]),
            *last,
        ]
        rows = (
            [self.paths[i], self.labels[i], *row, *([] if truth is None else [truth[i]])]
            for i, row in enumerate(self.probabilities)
        )
        write_csv(path, header, rows)

    def write_embeddings(self, path: PathLike) -> None:
        """Write a `.npy` array, a `.npz` that also has the paths, or a `.csv`."""
        if self.embeddings is None:
            raise InputError("These predictions were made without embeddings=True.")
        if (suffix := check_embeddings_path(path)) == ".csv":
            header = ["path", *(f"e{index}" for index in range(self.embeddings.shape[1]))]
            write_csv(
                path, header, ([p, *e] for p, e in zip(self.paths, self.embeddings, strict=True))
            )
            return
        with atomic(path) as temporary, temporary.open("wb") as file:
            if suffix == ".npy":
                np.save(file, self.embeddings)
            else:
                np.savez(file, paths=self.paths, embeddings=self.embeddings)


def check_embeddings_path(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".npy", ".npz", ".csv"):
        raise InputError(f"Embeddings are written as .npy, .npz or .csv, not as {path}.")
    return suffix


def class_columns(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A class whose name another column has, such as `label`, becomes `p(label)`."""
    columns = []
    for name in names:
        column = name
        while column in taken or (column != name and column in names):
            column = f"p({column})"
        columns.append(column)
    return columns


def decoding_of(model: keras.Model) -> Decoding:
    window = (class_names_of(model).details.get("decoding") or {}).get("window")
    return Decoding(tuple(model.input_shape[1:]), (window[0], window[1]) if window else None)


def probabilities_of(model: keras.Model, images: Images, verbose: bool = False) -> np.ndarray:
    with progress("Predicting", verbose) as report:
        probabilities = Predictor(model)(images, report)
    if not np.isfinite(probabilities).all():
        raise InputError("The model returns NaN, so its weights are damaged. Train it again.")
    return probabilities


def embedding_model(model: keras.Model) -> keras.Model:
    """From raw pixels to what the classifier reads, averaged over the model's views."""
    network = network_of(model)
    parts = frozen_parts(network)
    top = parts[1] if parts else network
    dense = [layer for layer in top.layers if isinstance(layer, keras.layers.Dense)]
    if not dense:
        raise InputError("This model does not end in a Dense layer, so it has no embedding.")
    x = images = keras.Input(model.input_shape[1:])
    for layer in model.layers[1 : model.layers.index(network)] if network is not model else []:
        x = layer(x)
    x = keras.Model(top.inputs[0], dense[-1].input)(parts[0](x) if parts else x)
    return keras.Model(images, MeanOverViews(len(views_of(model)))(x))


def predict(
    model: PathLike | keras.Model,
    images: PathLike | Sequence[PathLike],
    *,
    embeddings: bool = False,
    skip_bad: bool = False,
    verbose: bool = False,
) -> Predictions:
    """Classify image files.

    Args:
        model: A trained model, or its `.keras` file.
        images: Files, and folders to search.
        embeddings: Also return the features that the classifier reads.
        skip_bad: Leave out files that cannot be used, instead of raising an error.
        verbose: Show progress.
    """
    model = load_model(model)
    names = class_names_of(model)
    paths, notes = find_images([images] if isinstance(images, str | os.PathLike) else images)
    decoded = decode_files(paths, decoding_of(model), skip_bad=skip_bad, verbose=verbose)
    probabilities = probabilities_of(model, decoded.images, verbose)
    return Predictions(
        [str(paths[row]) for row in decoded.kept],
        [names.names[index] for index in names.decide(probabilities)],
        probabilities,
        names.names,
        Predictor(embedding_model(model))(decoded.images) if embeddings else None,
        (*notes, *decoded.notes),
    )

"""How much the layout of a data set's images says about their class."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..data.copies import Copies
from ..data.dataset import Dataset, Split
from ..data.decoding.rule import conform
from ..data.loading import load_dataset
from ..data.sampling import rows_by_class
from ..data.splitting import check_classes
from ..data.summary import Inspection
from ..errors import InputError
from ..evaluation.intervals import Estimate, bootstrap
from ..evaluation.metrics import confusion_matrix, matrix_scores
from ..evaluation.protocols import draw_apart
from ..layers import PatchWhitening
from ..models.parts import classify, image_input
from ..progress import console, progress
from ..training.fit import fit
from ..training.recipes import RECIPES
from ..training.runtime import Runtime
from ..training.symmetry import choose_symmetry

GRID = 4
FOLDS = 3
STEPS = 240
MOST_IMAGES = 900
LARGEST_SIDE = 64
MARGIN = 0.05
"""A difference in balanced accuracy below this is too small to choose a model by."""


@dataclasses.dataclass(frozen=True, eq=False)
class Probe:
    """Balanced accuracy with and without layout, with 95% intervals.

    Attributes:
        verdict: "layout" if it matters, "texture" if it does not, "unclear" if the interval
            allows both, or "unlearned" if the probe did no better than chance.
        flags: The recommended flags of `zach-keras train`.
        examples: Some intact images and their shuffled versions.
    """

    intact: Estimate
    shuffled: Estimate
    difference: Estimate
    chance: float
    images: int
    verdict: str
    flags: str
    examples: tuple[np.ndarray, np.ndarray]

    @property
    def conclusion(self) -> str:
        return {
            "layout": "Layout matters: the class depends on where things are.",
            "texture": "Layout matters little: local texture carries the class.",
            "unclear": "Unclear: the interval allows both a small and a real effect of layout.",
            "unlearned": "Unclear: the probe learned nothing above chance, even on intact images.",
        }[self.verdict]


def probe_model(input_shape: Sequence[int], num_classes: int) -> keras.Model:
    """Describes each patch on its own, so seams cannot hurt it, and reads both order and mean."""
    images = image_input(input_shape)
    height, width, channels = input_shape[0] // GRID, input_shape[1] // GRID, input_shape[2]
    x = ops.transpose(ops.reshape(images, (-1, height, GRID, width * channels)), (0, 2, 1, 3))
    x = PatchWhitening()(ops.reshape(x, (-1, height, width, channels)))
    for units, strides in ((16, 1 + (height > 8)), (32, 2)):
        x = keras.layers.Conv2D(units, 3, strides, "same", use_bias=False)(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))
    tokens = ops.reshape(keras.layers.GlobalAveragePooling2D()(x), (-1, GRID**2, 32))
    placed = keras.layers.Flatten()(keras.layers.Dense(4)(tokens))
    x = keras.layers.Concatenate()([keras.layers.GlobalAveragePooling1D()(tokens), placed])
    return keras.Model(images, classify(x, num_classes))


def shuffle_patches(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Permute each image's patches. A random roll comes first, or the grid would reveal places."""
    _, height, width, channels = images.shape
    shuffled = np.empty_like(images)
    for source, target in zip(images, shuffled, strict=True):
        rolled = np.roll(source, (random.randint(height), random.randint(width)), axis=(0, 1))
        patches = rolled.reshape(GRID, height // GRID, GRID, width // GRID, channels).swapaxes(1, 2)
        mixed = random.permutation(patches.reshape(GRID**2, -1)).reshape(patches.shape)
        target[:] = mixed.swapaxes(1, 2).reshape(target.shape)
    return shuffled


def _sample(dataset: Dataset, random: np.random.RandomState) -> Split:
    train = dataset.split("train")
    check_classes(train, dataset.class_names, least=FOLDS)
    each = max(3 * FOLDS, MOST_IMAGES // dataset.num_classes)
    sample, shape = train.take(rows_by_class(train.labels, each, random)), dataset.image_shape
    if min(shape[:2]) < 2 * GRID:
        raise InputError(f"The probe needs images of at least {2 * GRID} px a side.")
    height, width = (min(side, LARGEST_SIDE) for side in shape[:2])
    images = np.asarray(conform(sample.images, (height, width, shape[2])))
    return dataclasses.replace(
        sample, images=images[:, : height - height % GRID, : width - width % GRID]
    )


def probe(
    data: Any,
    seed: int = 0,
    *,
    epochs: int | None = None,
    runtime: Runtime | None = None,
    verbose: bool = False,
    **load_options: Any,
) -> Probe:
    """Cross-validate a small model on intact and on patch-shuffled training images.

    Args:
        data: Anything that `load_dataset` takes. Only its train split is used.
        seed: Fixes the sample, the shuffles and the training.
        epochs: Of each model. Default: about `STEPS` steps.
        runtime: Where and how to compute.
        verbose: Show progress.
        **load_options: For `load_dataset`.
    """
    runtime = runtime or Runtime()
    runtime.devices()
    dataset = load_dataset(data, verbose=verbose, **load_options)
    dataset.require_single_label()
    if verbose:
        console.print(str(Inspection(dataset)))
    random, names = np.random.RandomState(seed), dataset.class_names
    sample = _sample(dataset, random)
    intact = np.asarray(sample.images)
    arms = {"intact": intact, "shuffled": shuffle_patches(intact, random)}
    pairs, _ = draw_apart(sample, Copies.find({"train": sample}), names, seed, FOLDS, 0.0)
    recipe = RECIPES["tuned"].replace(
        epochs=epochs or round(STEPS * 32 / max(256, len(pairs[0][0]))),
        learning_rate=1e-2,
        symmetry="none",
        shift=0.0,
        rotation=0.0,
        zoom=0.0,
    )
    chosen = {arm: np.zeros(len(sample), "int64") for arm in arms}
    jobs = [(arm, fold) for arm in arms for fold in range(FOLDS)]
    with progress("Probing", verbose) as report:
        for number, (arm, fold) in enumerate(jobs):
            train, test = pairs[fold]
            fitted = fit(
                Split(arms[arm][train], sample.labels[train]),
                names,
                f"{__name__}:probe_model",
                recipe,
                seed=(seed + fold) % 2**32,
                runtime=runtime,
                report=lambda done, total, start=number: report(start + done / total, len(jobs)),  # type: ignore[misc]
            )
            chosen[arm][test] = fitted.predictor()(arms[arm][test]).argmax(axis=1)

    def scores(weights: np.ndarray) -> dict[str, float]:
        matrices = (confusion_matrix(sample.labels, chosen[a], len(names), weights) for a in arms)
        whole, mixed = (matrix_scores(matrix)["balanced_accuracy"] for matrix in matrices)
        return {"intact": whole, "shuffled": mixed, "difference": whole - mixed}

    found = {
        k: Estimate(*v.tolist()) for k, v in bootstrap(scores, len(sample), sample.groups).items()
    }
    verdict = _verdict(found["intact"], found["shuffled"], found["difference"], 1 / len(names))
    symmetry = choose_symmetry(intact, sample.labels)
    position = " --option positional_embedding=True" if verdict == "layout" else ""
    shown = np.linspace(0, len(sample) - 1, 4).astype(int)
    shown = np.argsort(sample.labels, kind="stable")[shown]
    return Probe(
        **found,
        chance=1 / len(names),
        images=len(sample),
        verdict=verdict,
        flags=f"--model zach-vit-plus{position} --symmetry {symmetry}",
        examples=(intact[shown], arms["shuffled"][shown]),
    )


def _verdict(intact: Estimate, shuffled: Estimate, difference: Estimate, chance: float) -> str:
    if max(intact.low, shuffled.low) <= chance + 0.01:
        return "unlearned"
    if difference.low > 0 and difference.value >= MARGIN:
        return "layout"
    return "texture" if difference.high < 2 * MARGIN and difference.value < MARGIN else "unclear"

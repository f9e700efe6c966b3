"""How much the layout of a data set's images says about their class."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import keras
import numpy as np
from keras import ops

from ..data.dataset import Dataset, Split
from ..data.loading import load_dataset
from ..data.sampling import rows_by_class
from ..data.signature import Signature
from ..data.splitting import check_classes
from ..data.summary import Inspection
from ..decoding.rule import Decoding
from ..errors import InputError
from ..evaluation.cross_validation import cross_validate
from ..evaluation.intervals import Estimate, difference, estimate
from ..evaluation.layout_probe import LayoutProbe
from ..evaluation.protocols import drawn
from ..inputs import conform
from ..layers import PatchWhitening
from ..learners.network import Network
from ..models.parts import classify, image_input
from ..models.registry import ModelSpec
from ..progress import console, progress
from ..tasks.scores import Score
from ..training.plan import make_plan
from ..training.recipes import RECIPES
from ..training.result import Tracking
from ..training.runtime import Runtime

GRID = 4
FOLDS = 3
STEPS = 240
MOST_IMAGES = 900
LARGEST_SIDE = 64
MARGIN = 0.05
"""A difference in balanced accuracy below this is too small to choose a model by."""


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
    images = np.asarray(conform(sample.images, Decoding((height, width, shape[2]))))
    # The rows are later looked up by name, and two regions of one file have the same path.
    return dataclasses.replace(
        sample, paths=None, images=images[:, : height - height % GRID, : width - width % GRID]
    )


def probe(
    data: Any,
    seed: int = 0,
    *,
    epochs: int | None = None,
    runtime: Runtime | None = None,
    verbose: bool = False,
    **load_options: Any,
) -> LayoutProbe:
    """Cross-validate a small model on intact and on patch-shuffled training images.

    Args:
        data: Anything that `load_dataset` takes. Only its train split is used.
        seed: Fixes the sample, the shuffles and the training.
        epochs: The number of epochs for each model. Default: about `STEPS` steps.
        runtime: Where and how to compute.
        verbose: Show progress.
        **load_options: For `load_dataset`.

    Example:
        >>> zk.probe((images, labels), epochs=1).images
        24
    """
    runtime = runtime or Runtime()
    runtime.devices()
    dataset = load_dataset(data, verbose=verbose, **load_options)
    if dataset.target.several_labels:
        raise InputError(f"{dataset.name} is multi-label. The probe takes one label an image.")
    dataset.kind.require(["image"], "The probe", "It shuffles the patches of one flat image.")
    inspection = Inspection(dataset)
    if verbose:
        console.print(str(inspection))
    dataset = inspection.by_class
    random, names = np.random.RandomState(seed), dataset.class_names
    sample = _sample(dataset, random)
    intact = np.asarray(sample.images)
    arms = {"intact": intact, "shuffled": shuffle_patches(intact, random)}
    protocol = drawn(sample, names, seed, FOLDS)
    recipe = RECIPES["tuned"].replace(
        epochs=epochs or round(STEPS * 32 / max(256, len(protocol.folds[0].train))),
        learning_rate=1e-2,
        symmetry="none",
        shift=0.0,
        rotation=0.0,
        zoom=0.0,
        exposure=0.0,
        tint=0.0,
        site_changes=0.0,
        trim_frames=False,
        mixup="off" if len(names) > 2 else "auto",
    )
    signature = Signature.for_data(sample, task := dataset.target)
    spec = ModelSpec("probe", probe_model)
    learner = Network(model=spec, recipe=recipe, seed=seed, runtime=runtime)
    place = {path: row for row, path in enumerate(protocol.tested.names())}

    def score(arm: str) -> Score:
        def shown(split: Split) -> Split:
            return Split(arms[arm][list(map(place.__getitem__, split.names()))], split.labels)

        with progress(f"Probing {arm} images", verbose) as report:
            folds = cross_validate(
                learner, signature, protocol.with_images(shown), Tracking(None, report)
            )
        scores = task.scores(sample.labels, folds.outputs, folds.decisions)
        return cast(Score, scores["balanced_accuracy"])

    whole, mixed = map(score, arms)
    estimates = {
        "intact": estimate(whole, sample.groups),
        "shuffled": estimate(mixed, sample.groups),
        "difference": difference(whole, mixed, sample.groups),
    }
    verdict = _verdict(
        estimates["intact"], estimates["shuffled"], estimates["difference"], 1 / len(names)
    )
    symmetry = make_plan(RECIPES["tuned"], intact, sample.labels, task, sample.groups).symmetry
    position = " --option positional_embedding=True" if verdict == "layout" else ""
    shown = np.linspace(0, len(sample) - 1, 4).astype(int)
    shown = np.argsort(sample.labels, kind="stable")[shown]
    return LayoutProbe(
        **estimates,
        chance=1 / len(names),
        images=len(sample),
        verdict=verdict,
        flags=f"--model compact-cnn{position} --symmetry {symmetry}",
        examples=(intact[shown], arms["shuffled"][shown]),
        notes=inspection.notes,
    )


def _verdict(intact: Estimate, shuffled: Estimate, difference: Estimate, chance: float) -> str:
    if max(intact.low, shuffled.low) <= chance + 0.01:
        return "unlearned"
    if difference.low > 0 and difference.value >= MARGIN:
        return "layout"
    return "texture" if difference.high < 2 * MARGIN and difference.value < MARGIN else "unclear"

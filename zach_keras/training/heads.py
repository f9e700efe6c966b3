"""Fitting the linear heads that stand beside the default network.

A head is a ridge regression on features that need no training: wavelets, and those of a frozen
pretrained stem. It errs on other images than the network does, so their sum beats both. Ridge
regression is cheap to cross-validate, which tells how far a head can be believed, and how hard the
task is.

A change to a constant here needs a new `revision` of the tuned recipe.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
from threadpoolctl import threadpool_limits

from ..common import ceil_div
from ..data.dataset import Split
from ..errors import InputError, arg
from ..files import PathLike
from ..inference.predictor import Predictor
from ..inputs.stores import Images
from ..layers import LinearHead, PatchWhitening, Wavelets
from ..layers.linear_head import trust
from ..models.parts import image_input, walk
from ..models.pretrained.mobilenet import pretrained_stem
from ..models.trained import over_views
from ..tasks import Task
from ..tasks.links import IDENTITY, SIGMOID
from ..tasks.platt import scale_classes, scale_findings
from .kinds import training_of
from .pipeline import Batches, Order
from .plan import LEAST_SIDE, TrainingPlan
from .recipes import Recipe
from .symmetry import SYMMETRIES

STEP_SHARES = {"softmax": 0.5, "identity": 0.5, "sigmoid": 1.0}
"""By link function: beside a head, a network trains for this share of the recipe's steps.

Several findings in one image are slow to learn, and the head does not make up for fewer steps.
"""

FOLDS = 5
COPIES, MOST_COPIES = 2, 2000
"""A head also learns from so many site-changed copies for each image, up to a limit in all."""

_FULL_PENALTY_IMAGES = 400
"""Beyond so many training images, the penalty falls in proportion."""

_LEAST_SPREAD = 0.01
_USUAL, _MARGIN = 0.9, 1.25
"""A head is trusted up to this quantile of each class's squared distances, times the margin."""


class Settings(NamedTuple):
    """How one head is fitted.

    Attributes:
        penalty: The ridge penalty, against a mean squared error on standardised features.
        copies: The weight of all site-changed copies together, if the originals weigh 1.
        weight: The share of the head's calibrated logits that is added to the network's.
        travels: Whether the head is also trusted on images that look like the copies.
    """

    penalty: float
    copies: float
    weight: float
    travels: bool


WAVELETS = Settings(penalty=0.2, copies=0.02, weight=0.6, travels=False)
PRETRAINED = Settings(penalty=1.0, copies=1.0, weight=0.9, travels=True)


def takes_heads(recipe: Recipe, network: keras.Model, images: Images) -> bool:
    """Whether a network has our convolutional stem, and sees flat images with room for texture."""
    fits = training_of(images).linear_heads and min(images.shape[1:3]) >= LEAST_SIDE
    has_stem = any(isinstance(layer, PatchWhitening) for layer in walk(network))
    return recipe.linear_head and fits and has_stem


def stem_for(
    recipe: Recipe, network: keras.Model, images: Images, weights: PathLike
) -> tuple[keras.Model, str]:
    """Load the pretrained stem for a network that `takes_heads`, and describe its weights."""
    if not takes_heads(recipe, network, images):
        raise InputError(
            "The pretrained stem is for the default model under the tuned recipe, on single images "
            f"of at least {LEAST_SIDE} px. Leave out {arg('weights')}."
        )
    stem, origin = pretrained_stem(images.shape[1:], weights)
    return stem, f"random, beside the frozen stem of {origin}"


@functools.lru_cache(maxsize=4)
def _wavelet_predictor(shape: tuple[int, ...], views: tuple[int, ...]) -> Predictor:
    """The layer has no weights, so every fit to images of one shape can share its trace."""
    images = image_input(shape)
    return Predictor(keras.Model(images, Wavelets(views)(images)))


def wavelet_features(images: Images, views: Sequence[int] = (0,)) -> np.ndarray:
    """Describe each flat image by `Wavelets`."""
    return _wavelet_predictor(tuple(images.shape[1:]), tuple(views))(images)


def _changed_copies(
    images: Images, groups: np.ndarray, plan: TrainingPlan, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw images as another site might have taken them, and give the row that each came from.

    The batches are like those of training, so that nothing has to be compiled again. Only the
    first part of a batch gets site changes.
    """
    size, rows = plan.order.batch_size, np.arange(len(images), dtype="float32")
    kept = max(1, int(size * plan.site.share)) if plan.site else size
    steps = ceil_div(min(COPIES * len(images), MOST_COPIES), kept)
    order = Order(size, steps * size, balanced=True)
    source = Batches(images, rows[:, None], groups, order, seed, plan.augmentation)
    copies, owners = [], []
    for pixels, numbers in source.between(0, steps).as_numpy_iterator():
        copies.append(pixels[:kept].round().clip(0, 255).astype("uint8"))
        owners.append(numbers[:kept, 0].astype(int))
    return np.concatenate(copies), np.concatenate(owners)


def _folds(strata: np.ndarray, patients: np.ndarray | None) -> np.ndarray:
    """Deal the patients out in the order of their strata. With too few, each row counts as one."""
    if patients is None or len(np.unique(patients)) < FOLDS:
        patients = np.arange(len(strata))
    _, firsts, owners = np.unique(patients, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(strata[firsts], kind="stable"))[owners] % FOLDS


def _equalising(groups: np.ndarray) -> np.ndarray:
    """Make weights that sum to 1, with an equal total for each group."""
    weights = 1 / np.bincount(groups)[groups]
    return weights / weights.sum()


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = (weights / weights.sum()).astype(rows.dtype)
    mean = weights @ rows
    return mean, np.sqrt(weights @ np.square(rows - mean))


def cross_validated_ridge(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a weighted ridge regression without a bias. The weights sum to 1.

    Returns:
        The kernel, and for each row the prediction of the fit that left its fold out.
    """
    members = [folds == fold for fold in np.unique(folds)]
    grams, moments = [], []
    for rows in members:
        weighted = features[rows].T * weights[rows]
        grams.append(weighted @ features[rows])
        moments.append(weighted @ targets[rows])
    whole, moment = sum(grams) + penalty * np.eye(features.shape[1]), sum(moments)
    predictions = np.zeros(targets.shape)
    for rows, own_gram, own_moment in zip(members, grams, moments, strict=True):
        predictions[rows] = features[rows] @ np.linalg.solve(whole - own_gram, moment - own_moment)
    return np.linalg.solve(whole, moment), predictions


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """A fitted head. Its logits are calibrated, and not yet weighed against the network's.

    Attributes:
        describe: The layer or the model that makes its features.
        settings: How it was fitted.
        features: The features of each training image.
        centre, spread, kernel, bias: The weights of a `LinearHead`.
        held_out: For each training image, the logits of a fit that did not see its patient.
    """

    describe: keras.Layer
    settings: Settings
    features: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray

    def layer(self, task: Task, weight: float) -> LinearHead:
        """Build the layer. Evidence for classes adds up, whereas numbers are averaged."""
        layer = LinearHead(task.link.name, replaces=weight if task.link is IDENTITY else 0.0)
        layer.build([(None, task.width), (None, len(self.centre))])
        layer.set_weights([self.centre, self.spread, weight * self.kernel, weight * self.bias])
        return layer

    def trusted(self) -> np.ndarray:
        """Fade `held_out` as the layer fades its logits."""
        return trust((self.features - self.centre) / self.spread, np) * self.held_out


def _calibration(task: Task, predicted: np.ndarray, targets: np.ndarray) -> float:
    """Find the factor that makes a head's held-out predictions as sure as they should be."""
    if task.link is IDENTITY:
        return 1.0  # Ridge regression has shrunk them already.
    probabilities = task.link.outputs(predicted)
    if task.link is SIGMOID:
        return scale_findings(probabilities, targets)[0]
    equal = np.full(task.width, 1 / task.width)
    return scale_classes(probabilities, targets, equal, fit_offsets=False)[0]


def fit_head(
    describe: keras.Layer,
    settings: Settings,
    features: np.ndarray,
    owners: np.ndarray,
    split: Split,
    task: Task,
) -> Head:
    """Fit a head to the features of a split's images, which those of any copies follow.

    `owners` gives the split's row for each row of features.
    """
    count, labels = len(split), split.labels
    groups, targets = task.balanced_by(labels), task.targets(labels)
    weights = np.r_[_equalising(groups), settings.copies * _equalising(groups[owners[count:]])]
    weights /= weights.sum()
    filled = np.where(np.isnan(targets), np.nanmean(targets, axis=0), targets)[owners]
    level, deviation = _moments(filled.astype("float64"), weights)
    # Over its variance, a class's mark is on the scale of its log-odds, however rare it is.
    unit = 1.0 if task.link is IDENTITY else deviation**2
    mean, scale = _moments(features, weights)
    scale += _LEAST_SPREAD
    kernel, predicted = cross_validated_ridge(
        (features - mean) / scale,
        (filled - level) / unit,
        weights,
        _folds(task.strata(labels), split.groups)[owners],
        settings.penalty * min(1, _FULL_PENALTY_IMAGES / count),
    )
    gain = _calibration(task, predicted[:count], targets)
    offset = level if task.link is IDENTITY else np.zeros(task.width)

    usual = slice(None) if settings.travels else slice(count)
    centre, spread = _moments(features[usual], weights[usual])
    spread += _LEAST_SPREAD
    distances = np.square((features[usual] - centre) / spread).mean(axis=1)
    strata = task.strata(labels)[owners[usual]]
    furthest = max(np.quantile(distances[strata == one], _USUAL) for one in np.unique(strata))
    spread *= np.sqrt(_MARGIN * max(furthest, 1))

    kernel = gain * kernel / scale[:, None]
    bias, held_out = offset + (centre - mean) @ kernel, offset + gain * predicted[:count]
    kernel = kernel * spread[:, None]
    return Head(describe, settings, features[:count], centre, spread, kernel, bias, held_out)


def fit_heads(
    split: Split, task: Task, plan: TrainingPlan, seed: int, stem: keras.Model | None
) -> list[Head]:
    """Fit the head on wavelets, and one on any pretrained stem.

    The split holds the images as the network sees them. The heads ignore the mirrors that the
    network ignores, and their copies have the plan's changes, so they erase nothing that it spares.
    """
    views = SYMMETRIES[plan.symmetry]
    sources: list[tuple[keras.Layer, Settings, Callable[[Images], np.ndarray]]] = [
        (Wavelets(views), WAVELETS, functools.partial(wavelet_features, views=views))
    ]
    if stem:  # Each view costs the stem a pass, so it goes without the quarter turns.
        mirrored = over_views(stem, [view for view in views if view < 4])
        sources.append((mirrored, PRETRAINED, Predictor(mirrored)))
    versions, owners = [split.images], np.arange(len(split))
    if plan.augmentation:
        copies, rows = _changed_copies(split.images, task.balanced_by(split.labels), plan, seed)
        versions, owners = [split.images, copies], np.r_[owners, rows]
    heads = []
    for describe, settings, extract in sources:
        features = np.vstack(list(map(extract, versions)))
        with threadpool_limits(1):
            heads.append(fit_head(describe, settings, features, owners, split, task))
    return heads


def _skill(head: Head, task: Task, labels: np.ndarray) -> float:
    """The share of the labels' variance that the head explains out of fold: its Brier skill."""
    targets, weights = task.targets(labels), _equalising(task.balanced_by(labels))[:, None]
    rates = np.nansum(weights * targets, axis=0) / (weights * ~np.isnan(targets)).sum(axis=0)
    outputs = task.link.outputs(head.held_out + task.link.logits(rates))
    errors, variance = (np.nansum(weights * (targets - x) ** 2) for x in (outputs, rates))
    return float(1 - errors / variance)


class Blend(NamedTuple):
    """How a network and its heads become one answer.

    Attributes:
        layers: The heads for `package`, each at its weight.
        scale: The factor on the sum of their logits.
        predict: Takes rows of the training images, and gives the outputs of that sum. The heads'
            part of it is out of fold.
    """

    layers: Sequence[tuple[keras.Layer, LinearHead]]
    scale: float
    predict: Callable[[np.ndarray], np.ndarray]


def blend(
    heads: Sequence[Head],
    task: Task,
    labels: np.ndarray,
    network: Callable[[np.ndarray], np.ndarray],
) -> Blend:
    """Weigh the heads against a network, which gives its outputs for rows of the training images.

    A network has seen all of its images, so they cannot tell how sure it should be. The wavelets'
    skill can: on a hard task the sum is too sure, and on an easy one label smoothing leaves it too
    cautious. The line from skill to scale was fitted on validation images of seven data sets.
    """

    def layers(weights: Sequence[float]) -> list[tuple[keras.Layer, LinearHead]]:
        pairs = zip(heads, weights, strict=True)
        return [(head.describe, head.layer(task, weight)) for head, weight in pairs]

    if not heads:
        return Blend([], 1.0, network)
    if task.link is IDENTITY:
        return Blend(layers(_by_precision(heads, labels, network)), 1.0, network)
    weights = [head.settings.weight for head in heads]
    scale = max(0.8, 0.5 + 0.9 * _skill(heads[0], task, labels))
    scale *= (1 + WAVELETS.weight) / (1 + sum(weights))
    evidence = np.sum([head.settings.weight * head.trusted() for head in heads], axis=0)

    def predict(rows: np.ndarray) -> np.ndarray:
        return task.link.outputs(scale * (task.link.logits(network(rows)) + evidence[rows]))

    return Blend(layers(weights), scale, predict)


def _by_precision(
    heads: Sequence[Head], labels: np.ndarray, network: Callable[[np.ndarray], np.ndarray]
) -> list[float]:
    """Weigh estimates of a number by their inverse squared errors, one head after another.

    The network's error is on its own training images, so a head never gets more than its due.
    """
    rows = np.arange(0, len(labels), ceil_div(len(labels), 500))
    total, weights = 1 / (np.square(network(rows)[:, 0] - labels[rows]).mean() + 1e-30), []
    for head in heads:
        precision = 1 / (np.square(head.held_out[:, 0] - labels).mean() + 1e-30)
        total += precision
        weights.append(float(precision / total))
    return weights

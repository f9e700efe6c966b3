"""Which steps of a recipe would erase what tells the labels apart.

One test judges every mirror, change, standardising and trimming. For each pair of classes, linear
models are cross-validated by patient on the cue that the step would remove, and on the rest. The
cue is spared if it tells the pair apart, and the rest falls well short of it. Where the classes
show without the cue, the step stays, since such steps are what carries a model to another site.

Separations are Cohen's d. At 1, 2 and 3, a threshold sorts 69%, 84% and 93% of the images rightly.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..inputs.stores import Images, taken
from ..tasks.task import Classes
from .frames import frame_widths
from .measurements import Measurements, measure, mirrored
from .separation import LinearTest, contrasts_of

FULL_SEPARATION = 5.0
"""A larger separation counts for no more, since 99% of the images are then sorted rightly."""


class Bar(NamedTuple):
    """What it takes to spare a cue.

    Attributes:
        loss: The step must lower the separation by this much, beyond that figure's own error.
        shows: The classes show without the cue if the rest separates them by this much.
    """

    loss: float
    shows: float = FULL_SEPARATION


SITE_BAR = Bar(loss=0.7, shows=2.5)
"""The bar for changes that prepare a model for another site, which are costly to give up."""

BACKGROUND_BAR = Bar(loss=0.7)
"""A background's tone does not follow from the object on it, so it is evidence in its own right."""

LOW_BAR = Bar(loss=0.1)
"""The bar for mirrors and trimming, which are cheap to give up, and for cues to a number."""

TONES = ("brightness", "contrast", "colour", "background")

MOST_IMAGES = 600
IMAGES_A_CLASS = (20, 100)

_MOVES = {"size": (2.75, 0.0, 0.0), "position": (1.0, 0.1, 0.0), "angle": (1.0, 0.0, 15.0)}
"""For each geometric cue, the range of magnification, the shift and the angle that stand for it."""


class CueTest:
    """The test, on a sample of the training pictures. Nothing is measured until it is asked.

    Args:
        pictures: Flat images.
        classes: The pictures' labels, as classes or findings. Numbers come as ranges.
        strata: The sample takes as many pictures from each stratum.
        patients: Pictures with the same entry are held out together.
        bar: What it takes to spare a change of tone, sharpness, marks or geometry.

    Attributes:
        spared: For each cue that has been found to matter, the classes that need it most.
    """

    def __init__(
        self,
        pictures: Images,
        classes: Classes,
        strata: np.ndarray,
        patients: np.ndarray,
        bar: Bar = SITE_BAR,
    ) -> None:
        rows = _sampled_rows(strata)
        self._pictures, self._patients, self._bar = taken(pictures, rows), patients[rows], bar
        self._contrasts = contrasts_of(Classes(classes.labels[rows], classes.names))
        self.spared: dict[str, tuple[str, str]] = {}

    @functools.cached_property
    def _linear(self) -> LinearTest:
        return LinearTest(self._contrasts, self._patients)

    @functools.cached_property
    def _measured(self) -> Measurements:
        return measure(self._pictures)

    @functools.cached_property
    def _standardised(self) -> np.ndarray:
        """The separation without any tone. A change of gamma also disturbs the plain grey image."""
        return self._linear.best(self._measured.structure(without="grey"))

    def needs(self, cue: str) -> bool:
        """Tell whether the labels need "frames" or a cue of `measurements`, and record it if so."""
        if cue == "frames":
            return self._needs_frames()
        values = self._measured.cues[cue]
        if cue != "blocks":  # A class can also lie at both extremes, as badly exposed images do.
            values = np.c_[values, np.abs(values - np.median(values, axis=0))]
        bar = BACKGROUND_BAR if cue == "background" and self._bar is SITE_BAR else self._bar
        return self._spares(cue, [values], lambda: self._without(cue), bar)

    def _needs_frames(self) -> bool:
        """Test the margins alone, since trimming leaves only a trace of them: a stretched image."""
        widths = frame_widths(self._pictures)
        values = np.c_[widths, widths > 0]
        return self._spares("frames", [values], lambda: np.zeros(len(self._contrasts)), LOW_BAR)

    def needs_orientation(self, views: Sequence[int], bar: Bar = LOW_BAR) -> bool:
        """Tell whether the labels would suffer if a model answered alike for all these views."""
        measured = self._measured
        maps = list(measured.maps.values())
        shared = [np.mean([mirrored(cells, view) for view in views], axis=0) for cells in maps]
        removed = [cells - mean for cells, mean in zip(maps, shared, strict=True)]
        rest = [*shared, *measured.shapes.values(), *measured.unplaced_cues()]
        return self._spares("orientation", removed, lambda: self._linear.best(rest), bar)

    def _without(self, cue: str) -> np.ndarray:
        """Give the separation by what is left once a cue is gone."""
        measured = self._measured
        if cue == "background":
            return self._linear.best(measure(_equalised(self._pictures)).structure())
        if cue in TONES:
            return self._standardised
        if cue in ("sharpness", "blocks"):
            # Blur leaves an image's levels, which count if they are spared.
            levels = [tone for tone in TONES if tone in self.spared and tone != "contrast"]
            kept = [measured.cues[tone] for tone in levels]
            if cue == "blocks":  # Moving an image leaves its sharpness.
                kept.append(measured.cues["sharpness"])
            return self._linear.best([*measured.structure(without="fine"), *kept])
        if cue == "marks":  # Small marks hardly change the means of large regions.
            means = [cells for name, cells in measured.maps.items() if "means" in name]
            return self._linear.best([*means, *(measured.cues[tone] for tone in TONES)])
        moved = measure(_moved(self._pictures, *_MOVES[cue]))
        return self._linear.best([*moved.structure(), *moved.cues.values()])

    def _spares(
        self, cue: str, removed: list[np.ndarray], without: Callable[[], np.ndarray], bar: Bar
    ) -> bool:
        if not self._contrasts:
            return False
        with_cue = self._linear.best(removed)
        # The more pairs there are, the further the worst of them falls by chance alone.
        error = ndtri(1 - 0.1 / len(with_cue)) * np.sqrt(2) * self._linear.error
        enough = np.minimum(with_cue, FULL_SEPARATION) - bar.loss - error
        tells = (with_cue > self._linear.least) & (enough > 0)
        if not tells.any():
            return False
        rest = without()
        excess = np.where(tells & (rest < bar.shows), enough - rest, 0)
        if excess.max() <= 0:
            return False
        self.spared.setdefault(cue, self._contrasts[excess.argmax()].names)
        return True


def _sampled_rows(strata: np.ndarray) -> np.ndarray:
    values = np.unique(strata)
    each = np.clip(MOST_IMAGES // len(values), *IMAGES_A_CLASS)
    random = np.random.RandomState(0)
    drawn = [random.permutation(np.flatnonzero(strata == value))[:each] for value in values]
    return np.sort(np.concatenate(drawn))


def _equalised(pictures: Images) -> np.ndarray:
    """Equalise each channel's histogram, which removes every trace of a gain or a gamma."""
    equalised = np.array(pictures, "uint8")
    for picture in equalised:
        for channel in np.moveaxis(picture, 2, 0):
            counts = np.bincount(channel.ravel(), minlength=256)
            ranks = (counts.cumsum() - counts / 2) * 255 / channel.size
            channel[:] = ranks.astype("uint8").take(channel)
    return equalised


def _moved(pictures: Images, magnification: float, shift: float, degrees: float) -> np.ndarray:
    """Move each picture at random, as `augment.move` does. Edges are repeated."""
    random, sides = np.random.RandomState(0), np.array(pictures.shape[1:3])
    offsets = np.indices(pictures.shape[1:3]).reshape(2, -1) - (sides[:, None] - 1) / 2
    moved = []
    for picture in pictures:
        scale = magnification ** random.uniform(-0.2, 0.8)
        angle = np.radians(degrees) * random.uniform(-1, 1)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = sides * (0.5 + shift * random.uniform(-1, 1, 2))
        places = (turn / scale @ offsets + centre[:, None]).astype(int)
        flat = np.ravel_multi_index(tuple(places), tuple(sides), mode="clip")
        moved.append(picture.reshape(-1, picture.shape[2]).take(flat, 0).reshape(picture.shape))
    return np.stack(moved)

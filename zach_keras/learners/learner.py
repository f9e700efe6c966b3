"""The slots that each learner fills."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import keras

from ..data.dataset import Split
from ..data.signature import Signature
from ..decoding.rule import Area, Shape
from ..errors import InputError
from ..files import checksum, digest
from ..inference.features import FeatureCache
from ..inputs import InputKind
from ..models.copying import fingerprint
from ..models.parts import seeded
from ..models.registry import ModelSpec, create_model, model_spec
from ..training.labelled import area_for
from ..training.prepare import check_seed
from ..training.recipes import RECIPES, Recipe
from ..training.result import UNTRACKED, FitResult, Tracking
from ..training.runtime import Runtime


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Learner(abc.ABC):
    """A way from labelled images to a model. It is checked when it is made, before data is read.

    Attributes:
        recipe: How to train any network.
        seed: Fixes the initial weights, the order, the augmentation and dropout.
        runtime: Where and how to compute.
        options: Arguments of the network's factory.
        weights: None for random ones, "pretrained", a path, or a function that sets a network's
            weights and describes them.
        features: Remembers what frozen backbones make of images, from fit to fit.
        stem: An earlier model's frozen stem, which a network keeps beside it.
    """

    recipe: Recipe = RECIPES["tuned"]
    seed: int = 0
    runtime: Runtime = dataclasses.field(default_factory=Runtime)
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    weights: Any = None
    features: FeatureCache = dataclasses.field(default_factory=FeatureCache)
    stem: keras.Model | None = None
    chooses_epoch: ClassVar[bool] = False
    """Whether it can follow a recipe's `best_epoch`, as only the benchmarks' learner can."""

    def __post_init__(self) -> None:
        check_seed(self.seed)
        self.features.allows_xla = self.runtime.allows_xla
        if self.recipe.best_epoch and not self.chooses_epoch:
            raise InputError(
                f"The recipe {self.recipe.name} chooses its epoch on a validation split. Run it "
                "with python -m benchmarks.fewshot, on data that has one and a test split."
            )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def shared(self, **changes: Any) -> dict[str, Any]:
        """The fields of this class, for a learner that this one is made of."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(Learner)} | changes

    @property
    def spec(self) -> ModelSpec:
        """The registry's entry for the network that this learner trains."""
        return model_spec(self.recipe.default_model)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def refits_quickly(self) -> bool:
        """Whether a further fit to the same images takes next to no time."""
        return bool(self.spec.logistic_c)

    def image_size(self) -> Shape | Area | None:
        """The size at which to read files."""
        return area_for(self.spec)

    def check(self, kind: InputKind) -> None:
        """Refuse a kind of input that it cannot take."""
        self.spec.check_kind(kind)

    def lanes(self) -> Sequence[str | None]:
        """A device for each fit that may run beside others; see `training.lanes`."""
        return [None]

    def ancestors(self) -> dict[str, keras.Model]:
        """The trained models that it learns from, by their keys in `seen.USES`."""
        return {}

    def with_unlabelled(self, pool: Split | None) -> Self:
        """Return this learner with more images to learn from, if it can use any."""
        return self

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        """All that the weights depend on, apart from the data, given its shape and outputs."""
        spec, code = self.spec, self.spec.file_checksum()
        source = "a function" if callable(self.weights) else str(self.weights or "random")
        if not spec.fixed and not callable(self.weights):  # Its name does not say what it builds.
            with seeded(self.seed):
                built = create_model(spec, shape, width, **self.options)
            code = digest({"file": code, "built": fingerprint(built)})
        return {
            "model": self.name,
            "factory_checksum": code,
            "options": spec.defaults() | dict(self.options),
            "recipe": dataclasses.asdict(self.recipe),
            "weights": f"sha256:{checksum(source, 'sha256')}" if Path(source).is_file() else source,
            "seed": self.seed,
            "strategy": self.runtime.for_batch(self.recipe.batch_size).strategy_name(),
            "precision": self.runtime.policy(),
            "xla": self.runtime.compiles(spec.xla_on_cpu),
        }

    @abc.abstractmethod
    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        """Train on a split, whose labels are those of the signature's task."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Wrapper(Learner):
    """A learner that adds to another `learner`, and takes its input as that one does."""

    learner: Learner

    @property
    def spec(self) -> ModelSpec:
        return self.learner.spec

    @property
    def name(self) -> str:
        return self.learner.name

    def image_size(self) -> Shape | Area | None:
        return self.learner.image_size()

    def check(self, kind: InputKind) -> None:
        self.learner.check(kind)

    def lanes(self) -> Sequence[str | None]:
        return self.learner.lanes()

    def ancestors(self) -> dict[str, keras.Model]:
        return self.learner.ancestors()

    def with_unlabelled(self, pool: Split | None) -> Self:
        return self.replace(learner=self.learner.with_unlabelled(pool))

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        return self.learner.settings(shape, width)

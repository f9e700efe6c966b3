"""One data set, trained on in each way. Every way gets the same images for a seed."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

import zach_keras as zk
from zach_keras.data.copies.search import Copies
from zach_keras.data.sampling import few_shot_rows
from zach_keras.data.signature import Signature
from zach_keras.data.splitting import hold_out
from zach_keras.decoding.rule import Area
from zach_keras.errors import InputError
from zach_keras.files import digest, write_json
from zach_keras.inference.features import FeatureCache
from zach_keras.learners import auto, make_learner
from zach_keras.models import model_spec
from zach_keras.models.pretrained import mobilenet
from zach_keras.progress import console
from zach_keras.training.result import FitResult
from zach_keras.workflows.pool import Pool

from .cost import seconds_a_batch
from .damage import DAMAGE, each_damage
from .folders import name_of, table_or_folder

TUNED = zk.RECIPES["tuned"]
ONE_SITE = TUNED.replace(site_changes=0.0)
FINE_TUNING = ONE_SITE.replace(
    epochs=15, learning_rate=1e-3, mixup="off", average_views=False, trim_frames=False
)
"""ResNet-18's recipe: AdamW on all of its weights, with the tuned recipe's usual augmentation."""

_MODELS = {"default": TUNED.default_model, "probe": "dinov2-small", "resnet18": "resnet18"}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One fit, and its answers for the scored images.

    Attributes:
        seconds: The time to fit, with any teacher. Later seeds reuse a probe's features.
        copies: The scored rows that copy a training image. The tables leave them out.
        damaged: The predictions under each kind of damage, if that was asked for.
    """

    data: str
    way: str
    shots: int
    seed: int
    params: int
    seconds: float
    latency_ms: float
    labels: list[int]
    patients: list[int]
    predictions: list[int]
    probabilities: list[list[float]]
    copies: list[int]
    damaged: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def without(self, rows: Any) -> "Outcome":
        def kept(values: list) -> list:
            return np.delete(values, rows, axis=0).tolist()

        return dataclasses.replace(
            self,
            labels=kept(self.labels),
            patients=kept(self.patients),
            predictions=kept(self.predictions),
            probabilities=kept(self.probabilities),
            copies=[],
            damaged={kind: kept(values) for kind, values in self.damaged.items()},
        )


class Study:
    def __init__(self, source: Path, split: str, out: Path, damage: bool = False) -> None:
        self.name, self.split, self.out = name_of(source), split, out
        self.source, self.damage = table_or_folder(source), damage
        self.features = [FeatureCache(), FeatureCache()]
        self.at = functools.cache(self._load)

    def _load(self, side: int) -> zk.Dataset:
        return zk.load_dataset(self.source, Area(side))

    def _scored(self, dataset: zk.Dataset) -> zk.Split:
        return self._scored_and_unlabelled(dataset)[0]

    @functools.cached_property
    def _copies(self) -> list[int]:
        """The scored rows that copy a training image, found at one size for every way."""
        dataset = self._dataset("default")
        found = Copies.find({"train": dataset.split("train"), "scored": self._scored(dataset)})
        return np.flatnonzero(np.isin(found.originals["scored"], found.originals["train"])).tolist()

    def _settings(self, dataset: zk.Dataset) -> dict[str, Any]:
        return {"data": dataset.checksum, **({"damage": [*DAMAGE]} if self.damage else {})}

    def _dataset(self, way: str) -> zk.Dataset:
        sides = {"auto": auto.SIDE, "probe": auto.SIDE, "pretrained": mobilenet.SIDE}
        return self.at(sides.get(way) or model_spec(_MODELS.get(way, _MODELS["default"])).side)

    def _scored_and_unlabelled(self, dataset: zk.Dataset) -> tuple[zk.Split, zk.Split]:
        """When developing, half of the validation split is kept aside to be scored."""
        val = dataset.split("val")
        if self.split == "test":
            return dataset.split("test"), val
        rest, aside = hold_out(val, dataset.class_names, seed=0, share=0.5)
        return val.take(aside), val.take(rest)

    def _unlabelled(self, dataset: zk.Dataset) -> zk.Split:
        scored, spare = self._scored_and_unlabelled(dataset)
        unlabelled = Pool.read(spare, Signature.for_data(spare, dataset.target))
        return unlabelled.without_tested(scored).split

    def _fit(self, way: str, shots: int, seed: int) -> FitResult:
        dataset = self._dataset(way)
        train = dataset.split("train").take(few_shot_rows(dataset, shots, seed))
        signature, features = (
            Signature.for_data(train, dataset.target),
            self.features[way == "probe"],
        )
        shared: dict[str, Any] = {"seed": seed, "features": features}
        if way in ("default", "pretrained"):
            weights = None if way == "default" else "pretrained"
            learner = make_learner(_MODELS["default"], recipe=TUNED, weights=weights, **shared)
        elif way in _MODELS:
            recipe = FINE_TUNING if way == "resnet18" else TUNED
            learner = make_learner(_MODELS[way], recipe=recipe, weights="pretrained", **shared)
        elif way == "one-site":
            learner = make_learner(recipe=ONE_SITE, **shared)
        elif way == "auto":
            learner = auto.Auto(**shared)
        else:
            pool = None if way == "teacher-alone" else self._unlabelled(dataset)
            learner = make_learner(None, None if way == "self-taught" else "auto", True, **shared)
            learner = learner.with_unlabelled(pool)
        return learner.fit(train, signature)

    def outcome(self, way: str, shots: int, seed: int) -> Outcome:
        dataset, spec = self._dataset(way), model_spec(_MODELS.get(way, _MODELS["default"]))
        recipes = map(dataclasses.asdict, (TUNED, FINE_TUNING))
        settings = self._settings(dataset) | {"recipes": [*recipes], "options": spec.defaults()}
        if way in ("auto", "teacher", "teacher-alone"):
            settings["probe"] = model_spec(auto.PROBE).defaults() | {"resize": auto.PROBE_SIDE}
        name = f"{self.name}-{way}-{shots}-{self.split}-{digest(settings)}-{seed}.json"
        if (path := self.out / "runs" / name).exists():
            return Outcome(**json.loads(path.read_bytes()))
        fitted, scored = self._fit(way, shots, seed), self._scored(dataset)
        task, predict = fitted.signature.task, fitted.predictor()
        spoilt = each_damage(scored, dataset.read_by) if self.damage else ()
        units = np.arange(len(scored)) if scored.groups is None else scored.groups
        outputs = predict(scored.images)
        outcome = Outcome(
            self.name,
            way,
            shots,
            seed,
            fitted.model.count_params(),
            round(fitted.seconds, 1),
            round(1000 * seconds_a_batch(fitted.model, 1, xla=False), 1),
            scored.labels.tolist(),
            np.unique(units, return_inverse=True)[1].tolist(),
            task.decide(outputs).tolist(),
            outputs.astype(float).round(7).tolist(),
            self._copies,
            {kind: task.decide(predict(images)).tolist() for kind, images in spoilt},
        )
        write_json(path, dataclasses.asdict(outcome))
        console.print(f"{self.name} {way} {shots} shots seed {seed}: done")
        return outcome


def development_rows(count: int) -> np.ndarray:
    """Pick the half of an outside set on which recipes are chosen."""
    return np.sort(np.random.RandomState(0).permutation(count)[: count // 2])


class OutsideStudy(Study):
    """Trains on the classes that a set shares with another clinic's, and scores on that one."""

    def __init__(self, home: Path, outside: Path, split: str, out: Path) -> None:
        super().__init__(home, split, out)
        self.name, self.outside = name_of(outside), table_or_folder(outside)
        self.away = functools.cache(lambda rule: zk.load_dataset(self.outside, rule))

    def _load(self, side: int) -> zk.Dataset:
        whole = super()._load(side)
        known, shared = set(whole.class_names), set(self.away(whole.read_by).class_names)
        if strangers := sorted(shared - known):
            raise InputError(f"{self.name} has the class {strangers[0]}, which its home set lacks.")
        return zk.load_dataset(self.source, Area(side), ignore_label=sorted(known - shared))

    def _scored(self, dataset: zk.Dataset) -> zk.Split:
        away = self.away(dataset.read_by)
        (_, images), *others = away.splits()
        if others:
            raise InputError(f"{self.name} has splits. An outside set is scored whole.")
        index = np.array([dataset.class_names.index(name) for name in away.class_names])
        images = dataclasses.replace(images, labels=index[images.labels])
        return images if self.split == "test" else images.take(development_rows(len(images)))

    def _settings(self, dataset: zk.Dataset) -> dict[str, Any]:
        return super()._settings(dataset) | {"outside": self.away(dataset.read_by).checksum}

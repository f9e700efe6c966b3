"""One data set, trained on in each way. Every way gets the same images for a seed."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

import zach_keras as zk
from zach_keras.data.decoding.rule import Area, Decoding
from zach_keras.data.sampling import few_shot_rows
from zach_keras.data.splitting import hold_out
from zach_keras.errors import InputError
from zach_keras.evaluation import selection
from zach_keras.evaluation.cost import seconds_a_batch
from zach_keras.files import write_json
from zach_keras.inference.features import FeatureCache
from zach_keras.models import model_spec
from zach_keras.progress import console
from zach_keras.runs.spec import digest
from zach_keras.training.fit import FitResult, fit_network
from zach_keras.workflows.teaching import fit_taught
from zach_keras.workflows.unlabelled import Pool

from .damage import DAMAGE, each_damage

TUNED = zk.RECIPES["tuned"]
ONE_SITE = TUNED.replace(site_changes=0.0)
FINE_TUNING = ONE_SITE.replace(
    epochs=15, learning_rate=1e-3, mixup="off", average_views=False, trim_frames=False
)
"""For ResNet-18: AdamW on all of its weights, with the tuned recipe's usual augmentation."""

_MODELS = {"default": TUNED.default_model, "probe": "dinov2-small", "resnet18": "resnet18"}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`seconds` includes a teacher's. Later seeds reuse DINOv2's features, and so take less.

    `damaged` has the predictions under each kind of damage, if that was asked for.
    """

    data: str
    way: str
    shots: int
    seed: int
    params: int
    seconds: float
    latency_ms: float
    chosen: str
    labels: list[int]
    patients: list[int]
    predictions: list[int]
    damaged: dict[str, list[int]] = dataclasses.field(default_factory=dict)


def _table_or_folder(source: Path) -> Path:
    return source / "labels.csv" if (source / "labels.csv").is_file() else source


def _rule(dataset: zk.Dataset) -> Decoding:
    return Decoding.from_dict(dataset.decoding, dataset.image_shape)


class Study:
    def __init__(self, source: Path, split: str, out: Path, damage: bool = False) -> None:
        self.name, self.split, self.out = source.resolve().stem, split, out
        self.source, self.damage = _table_or_folder(source), damage
        self.features = {way: FeatureCache() for way in ("auto", "probe")}
        self.at = functools.cache(self._load)
        self.fit = functools.lru_cache(maxsize=3)(self._fit)

    def _load(self, side: int) -> zk.Dataset:
        return zk.load_dataset(self.source, Area(side))

    def _scored(self, dataset: zk.Dataset) -> zk.Split:
        return self._scored_and_unlabelled(dataset)[0]

    def _settings(self, dataset: zk.Dataset) -> dict[str, Any]:
        return {"data": dataset.checksum, **({"damage": [*DAMAGE]} if self.damage else {})}

    def _dataset(self, way: str) -> zk.Dataset:
        large = way in ("auto", "blend", "probe")
        return self.at(
            selection.SIDE if large else model_spec(_MODELS.get(way, _MODELS["default"])).side
        )

    def _scored_and_unlabelled(self, dataset: zk.Dataset) -> tuple[zk.Split, zk.Split]:
        """When developing, half of the validation split is kept aside to be scored."""
        val = dataset.split("val")
        if self.split == "test":
            return dataset.split("test"), val
        rest, aside = hold_out(val, dataset.class_names, seed=0, share=0.5)
        return val.take(aside), val.take(rest)

    def _unlabelled(self, dataset: zk.Dataset) -> zk.Split:
        scored, spare = self._scored_and_unlabelled(dataset)
        unlabelled = Pool.read(spare, dataset.names(), dataset.image_shape)
        return unlabelled.without_tested(scored).split

    def _fit(self, way: str, shots: int, seed: int) -> FitResult:
        dataset = self._dataset(way)
        train = dataset.split("train").take(few_shot_rows(dataset, shots, seed))
        names = zk.ClassNames(dataset.class_names, details={"decoding": dataset.decoding})
        shared: dict[str, Any] = {
            "seed": seed,
            "features": self.features["probe" if way == "probe" else "auto"],
        }
        if way in _MODELS:
            recipe = FINE_TUNING if way == "resnet18" else TUNED
            weights = None if way == "default" else "pretrained"
            return fit_network(train, names, _MODELS[way], recipe, weights=weights, **shared)
        if way == "one-site":
            return fit_network(train, names, _MODELS["default"], ONE_SITE, **shared)
        if way == "auto":
            return selection.fit_auto(train, names, TUNED, **shared)
        if way == "blend":
            auto = self.fit("auto", shots, seed)
            is_blend = zk.class_names_of(auto.model).details["chosen"] == selection.BLEND
            return (
                auto
                if is_blend
                else selection.fit_auto(train, names, TUNED, compare=False, **shared)
            )
        pool = None if way == "teacher-alone" else self._unlabelled(dataset)
        teacher = self.fit("default" if way == "self-taught" else "auto", shots, seed)
        student = functools.partial(fit_network, class_names=names, seed=seed)
        taught = fit_taught(train, names, student, lambda *_, **__: teacher, False, pool)
        return dataclasses.replace(taught, seconds=taught.seconds + teacher.seconds)

    def outcome(self, way: str, shots: int, seed: int) -> Outcome:
        dataset, spec = self._dataset(way), model_spec(_MODELS.get(way, _MODELS["default"]))
        recipes = map(dataclasses.asdict, (TUNED, FINE_TUNING))
        settings = self._settings(dataset) | {"recipes": [*recipes], "options": spec.defaults()}
        if way in ("auto", "blend", "teacher", "teacher-alone"):
            settings["probe"] = model_spec(selection.PROBE).defaults()
        name = f"{self.name}-{way}-{shots}-{self.split}-{digest(settings)}-{seed}.json"
        if (path := self.out / "runs" / name).exists():
            return Outcome(**json.loads(path.read_bytes()))
        fitted, scored = self.fit(way, shots, seed), self._scored(dataset)
        names, predict = zk.class_names_of(fitted.model), fitted.predictor()
        spoilt = each_damage(scored, _rule(dataset)) if self.damage else ()
        units = np.arange(len(scored)) if scored.groups is None else scored.groups
        outcome = Outcome(
            self.name,
            way,
            shots,
            seed,
            fitted.model.count_params(),
            round(fitted.seconds, 1),
            round(1000 * seconds_a_batch(fitted.model, 1, xla=False), 1),
            names.details.get("chosen", ""),
            scored.labels.tolist(),
            np.unique(units, return_inverse=True)[1].tolist(),
            names.decide(predict(scored.images)).tolist(),
            {kind: names.decide(predict(images)).tolist() for kind, images in spoilt},
        )
        write_json(path, dataclasses.asdict(outcome))
        console.print(f"{self.name} {way} {shots} shots seed {seed}: done")
        return outcome


def development_rows(count: int) -> np.ndarray:
    """The half of an outside set on which recipes are chosen."""
    return np.sort(np.random.RandomState(0).permutation(count)[: count // 2])


class OutsideStudy(Study):
    """Trains on the classes that a set shares with another clinic's, and scores on that one."""

    def __init__(self, home: Path, outside: Path, split: str, out: Path) -> None:
        super().__init__(home, split, out)
        self.name, self.outside = outside.resolve().stem, _table_or_folder(outside)
        self.away = functools.cache(lambda rule: zk.load_dataset(self.outside, rule))

    def _load(self, side: int) -> zk.Dataset:
        whole = super()._load(side)
        known, shared = set(whole.class_names), set(self.away(_rule(whole)).class_names)
        if strangers := sorted(shared - known):
            raise InputError(f"{self.name} has the class {strangers[0]}, which its home set lacks.")
        return zk.load_dataset(self.source, Area(side), ignore_label=sorted(known - shared))

    def _scored(self, dataset: zk.Dataset) -> zk.Split:
        away = self.away(_rule(dataset))
        (_, images), *others = away.splits()
        if others:
            raise InputError(f"{self.name} has splits. An outside set is scored whole.")
        index = np.array([dataset.class_names.index(name) for name in away.class_names])
        images = dataclasses.replace(images, labels=index[images.labels])
        return images if self.split == "test" else images.take(development_rows(len(images)))

    def _settings(self, dataset: zk.Dataset) -> dict[str, Any]:
        return super()._settings(dataset) | {"outside": self.away(_rule(dataset)).checksum}

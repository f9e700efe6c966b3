"""The work of `benchmarks.checks`."""

import dataclasses
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import zach_keras as zk
from zach_keras.common import tf
from zach_keras.data.familiarity import Familiar
from zach_keras.data.sampling import few_shot_rows
from zach_keras.decoding.rule import Decoding
from zach_keras.evaluation.metrics import RISK_TITLES, score
from zach_keras.inference.predictor import Predictor
from zach_keras.inputs import conform
from zach_keras.models.parts import seeded
from zach_keras.reporting.tables import Table

SHOTS, MIXED_IMAGES = 50, 600


@dataclasses.dataclass(frozen=True)
class Reading:
    """One way to fill in what the ZACH-ViT paper leaves unsaid. The network divides by 255."""

    pixels: Callable[[np.ndarray], np.ndarray] = np.asarray
    last_batch: bool = True
    sigmoid: bool = False
    torch_start: bool = False


READINGS = {
    "As ported": Reading(),
    "Pixels from -1 to 1": Reading(lambda x: 2 * x - 255),
    "Pixels from 0 to 255": Reading(lambda x: 255 * x),
    "No short last batch": Reading(last_batch=False),
    "One sigmoid": Reading(sigmoid=True),
    "PyTorch's initial weights": Reading(torch_start=True),
}


def _our_loop(train: zk.Split, names: Sequence[str], seed: int) -> keras.Model:
    return zk.fit(train, names, seed=seed).model


def _model_fit(train: zk.Split, names: Sequence[str], seed: int) -> keras.Model:
    with seeded(seed):
        model = zk.compact_cnn(train.images.shape[1:], len(names))
    setup = zk.prepare(model, train, seed=seed, class_names=names)
    model.fit(setup.dataset, epochs=setup.epochs, shuffle=False, verbose=0)
    return setup.finish()


def fit(source: str, seeds: Sequence[int]) -> Table:
    dataset, rows = zk.load_dataset(source), []
    test = dataset.split("test").in_memory()
    for seed in seeds:
        train = dataset.split("train").take(few_shot_rows(dataset, SHOTS, seed)).in_memory()
        rows.append([str(seed)])
        for way in (_our_loop, _model_fit):
            start = time.perf_counter(), time.process_time()
            model = way(train, dataset.class_names, seed)
            times = np.subtract((time.perf_counter(), time.process_time()), start)
            found = score(test.labels, Predictor(model)(test.images))["macro_f1"]
            rows[-1] += [f"{found:.3f}", *(f"{seconds:.0f}" for seconds in times)]
    header = ["Seed", "Our loop", "s", "CPU s", "model.fit", "s", "CPU s"]
    return Table(f"Macro-F1 on {source}, in alternating turns", header, rows)


def _by_reading(reading: Reading, dataset: zk.Dataset, seed: int) -> float:
    """The main score after a stock `model.fit`, so that our own loop is no suspect."""
    paper, classes = zk.RECIPES["paper"], len(dataset.class_names)
    train = dataset.split("train").take(few_shot_rows(dataset, SHOTS, seed)).in_memory()
    test = dataset.split("test").in_memory()
    seen, unseen = (reading.pixels(np.asarray(s.images, "float32")) for s in (train, test))
    keras.utils.set_random_seed(seed)
    width, activation = (1, "sigmoid") if reading.sigmoid else (classes, "softmax")
    model = zk.zach_vit(dataset.image_shape, width, 224, classifier_activation=activation)
    for kernel in (v for v in model.weights if reading.torch_start and len(v.shape) > 1):
        bound = np.prod(kernel.shape[:-1]) ** -0.5
        kernel.assign(keras.random.uniform(kernel.shape, -bound, bound))
    loss = "binary_crossentropy" if reading.sigmoid else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(paper.learning_rate), loss, jit_compile=True)
    rows = tf.data.Dataset.from_tensor_slices((seen, train.labels)).shuffle(len(train))
    batches = rows.batch(paper.batch_size, drop_remainder=not reading.last_batch)
    model.fit(batches, epochs=paper.epochs, shuffle=False, verbose=0)
    found = model.predict(unseen, verbose=0)
    scores = score(test.labels, np.hstack([1 - found, found]) if reading.sigmoid else found)
    return scores[dataset.target.main_metric]


def protocol(source: str, seeds: Sequence[int], only: str = "") -> Table:
    dataset, rows = zk.load_dataset(source), []
    for name, reading in READINGS.items():
        if only in name and (not reading.sigmoid or len(dataset.class_names) == 2):
            found = [_by_reading(reading, dataset, seed) for seed in seeds]
            rows.append([name, *(f"{value:.3f}" for value in (np.mean(found), *found))])
    header = ["Reading", "Mean", *(f"Seed {seed}" for seed in seeds)]
    return Table(f"ZACH-ViT's main score on {source}", header, rows)


def unfamiliar(sources: Sequence[str]) -> Table:
    """Tabulate how often each set's test images are flagged.

    No network is trained: the statistics do not depend on one.
    """
    datasets, rows = [zk.inspect(source).dataset for source in sources], []
    for source, dataset in zip(sources, datasets, strict=True):
        train, shape = dataset.split("train"), dataset.image_shape
        if (familiar := Familiar.fit(train.images, train.groups)) is None:
            raise zk.InputError(f"{source} has too few training images.")
        shown = [conform(other.split("test").images, Decoding(shape)) for other in datasets]
        shown.append(
            np.broadcast_to(np.arange(256, dtype="uint8")[:, None, None, None], (256, *shape))
        )
        rows.append([source, *(f"{familiar.unfamiliar(images).mean():.1%}" for images in shown)])
    header = ["Trained on", *map(str, range(1, len(sources) + 1)), "Blank frames"]
    return Table("Test images flagged, of each data set in order", header, rows)


def risks(source: str, seeds: Sequence[int]) -> Table:
    """Train at the data's own mix of two classes, and score the risks on its validation split."""
    dataset, rows = zk.load_dataset(source), []
    train, val = dataset.split("train").at_most(MIXED_IMAGES), dataset.split("val").in_memory()
    for seed in seeds:
        model = zk.fit(train.in_memory(), seed=seed).model
        report, names = zk.evaluate(model, val), zk.class_names_of(model)
        positive = names.names.index(str(names.positive_class))
        balanced = dataclasses.replace(report, outputs=names.weighted(report.probabilities))
        for scale, one in (("Risks", report), ("Equal classes", balanced)):
            shares = (
                (val.labels == positive).mean(),
                one.probabilities[:, positive].mean(),
            )
            scores = (str(one.scores[name]) for name in RISK_TITLES)
            rows.append([str(seed), scale, *(f"{share:.3f}" for share in shares), *scores])
    header = ["Seed", "Probabilities", "Share positive", "Mean", *RISK_TITLES.values()]
    return Table(f"Risks on {source}", header, rows)


def peaks(source: str, seeds: Sequence[int]) -> Table:
    """Count how often a held-out image's hottest pixel lies in the table's `mask`."""
    rows, folder = [], Path(source).parent
    for seed in seeds:
        with tempfile.TemporaryDirectory() as out:
            run = zk.train(source, out, seed=seed, test_share=0.3)
        assert run
        tested, hits = run.assessment.split, {}
        height, width = tested.images.shape[1:3]
        masks = [
            np.asarray(
                Image.open(folder / cell)
                .convert("L")
                .resize((width, height), Image.Resampling.NEAREST)
            )
            > 0
            for cell in tested.columns["mask"]
        ]
        for method in ("layercam", "gradcam", "occlusion"):
            maps = (one.heat for one in zk.explain(run.model, tested, method=method)[0])
            hits[method] = [
                mask.flat[heat.argmax()] for mask, heat in zip(masks, maps, strict=True)
            ]
        hits["The centre"] = [mask[height // 2, width // 2] for mask in masks]
        hits["A random pixel"] = [mask.mean() for mask in masks]
        rows.append(
            [str(seed), str(len(masks)), *(f"{np.mean(some):.0%}" for some in hits.values())]
        )
    return Table(f"Peaks inside the masks of {source}", ["Seed", "Images", *hits], rows)

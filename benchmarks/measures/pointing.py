"""The work of `benchmarks.pointing`."""

import keras
import numpy as np
from matplotlib.figure import Figure

import mdmlp_keras as mk
import zach_keras as zk
from zach_keras.decoding.resize import to_bytes
from zach_keras.evaluation import heat_maps
from zach_keras.evaluation.evidence import evidence_of
from zach_keras.evaluation.intervals import estimate
from zach_keras.inference.predictor import Predictor
from zach_keras.models.parts import seeded
from zach_keras.models.signature import signature_of
from zach_keras.reporting.tables import Table
from zach_keras.tasks.scores import share

from ..summaries.attention_grid import attention_grid

SIDE, SOURCE_SIDE, RADIUS = 32, 32, 7
PLACES = 3
"""Each training image is put at this many random places."""

SCORED = 100

NETWORKS = {
    "MDMLP": lambda shape, classes: mk.mdmlp(shape, classes, depth=2, overlap=0),
    "compact-cnn": zk.compact_cnn,
}


def scattered(
    split: zk.Split, rows: np.ndarray, random: np.random.RandomState
) -> tuple[zk.Split, np.ndarray]:
    """Put each image's central disc on a ground of other images' corners, and give its mask."""
    cells, tile = np.asarray(split.images), SOURCE_SIDE // 4
    images, masks, tiles = [], [], SIDE // tile
    for cell in cells[rows]:
        corners = cells[random.randint(len(cells), size=(tiles, tiles)), :tile, :tile]
        ground = corners.swapaxes(1, 2).reshape(SIDE, SIDE, -1)
        centre = random.randint(RADIUS, SIDE - RADIUS + 1, 2)
        distance = np.hypot(*(np.indices((SIDE, SIDE)) + 0.5 - centre[:, None, None]))
        weight = np.clip(RADIUS + 0.5 - distance, 0, 1)[..., None]
        moved = np.roll(cell, centre - SOURCE_SIDE // 2, axis=(0, 1))
        images.append(to_bytes(weight * moved + (1 - weight) * ground))
        masks.append(distance <= RADIUS)
    return zk.Split(np.array(images), split.labels[rows]), np.array(masks)


def _occluded(model: keras.Model, images: np.ndarray) -> np.ndarray:
    predict, task = Predictor(model), signature_of(model).task

    def one(image: np.ndarray, target: int) -> np.ndarray:
        return heat_maps.occlusion_map(
            task, lambda x: evidence_of(task).of(predict(x), target), image
        )

    return np.array(list(map(one, images, predict(images).argmax(axis=1))))


def _taught_the_masks(
    train: zk.Split, masks: np.ndarray, images: np.ndarray, epochs: int
) -> np.ndarray:
    """Train the tool alone on the true masks, which bounds what it could learn from labels."""
    pixels = keras.Input(train.images.shape[1:])
    x = keras.layers.Rescaling(1 / 64, 1.0)(pixels)  # Above 0, so that the map can be divided out.
    weights = keras.ops.mean(mk.MDAttnTool(start_at_one=True)(x) / x, axis=-1)
    model = keras.Model(pixels, weights)
    model.compile(keras.optimizers.Adam(3e-3), "mse")
    model.fit(np.asarray(train.images, "float32"), masks + 1.0, epochs=epochs, verbose=0)
    return mk.attention_maps(model, images)


def study(source: str, epochs: int, seed: int) -> tuple[Table, Figure]:
    dataset, random = zk.load_dataset(source, SOURCE_SIDE), np.random.RandomState(seed)
    given, held = dataset.split("train"), dataset.split("test")
    train, known = scattered(given, np.tile(np.arange(len(given)), PLACES), random)
    test, masks = scattered(held, random.permutation(len(held))[:SCORED], random)
    images, accuracies = np.asarray(test.images), {}
    grey = images.mean(axis=-1)
    maps = {"Brightness": grey, "Darkness": 255 - grey}
    recipe = zk.RECIPES["tuned"].replace(
        epochs=epochs, average_views=False, site_changes=0.0, trim_frames=False
    )
    mean, std = [(f(train.images, (0, 1, 2)) / 255).tolist() for f in (np.mean, np.std)]
    for name, build in NETWORKS.items():
        for start, at_one in (("the authors' start", False), ("starting at 1", True)):
            with seeded(seed):
                network = build(images.shape[1:], dataset.num_classes)
                network = mk.attach_attention_tool(network, mean, std, start_at_one=at_one)
            model = zk.fit(train, dataset.class_names, network, recipe, seed=seed).model
            row = f"The tool on {name}, {start}"
            maps[row] = np.abs(mk.attention_maps(zk.network_of(model), images))
            accuracies[row] = np.mean(Predictor(model)(images).argmax(axis=1) == test.labels)
        maps[f"Occlusion, on {name}"] = _occluded(model, images)
        accuracies[f"Occlusion, on {name}"] = accuracies[row]
    with seeded(seed):
        maps["The tool, taught the masks"] = _taught_the_masks(train, known, images, epochs)
    rows = []
    for name, found in maps.items():
        hits = masks.reshape(len(masks), -1)[
            range(len(masks)), found.reshape(len(masks), -1).argmax(1)
        ]
        accuracy = f"{accuracies[name]:.2f}" if name in accuracies else ""
        rows.append([name, str(estimate(share(hits, np.ones(len(hits))))), accuracy])
    header = ["Map", "Peak on the object", "The model's accuracy"]
    note = f"{len(masks)} constructed images. A random point hits {masks.mean():.2f} of the time."
    figure = attention_grid(images[:8], {name: found[:8] for name, found in maps.items()})
    return Table(f"Pointing at objects from {source}", header, rows, note), figure

"""Whole commands, from start to exit."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from zach_keras.data.loading import load_dataset
from zach_keras.errors import InputError
from zach_keras.reporting.tables import Table
from zach_keras.sources.walk import images_below

from .steps import spread

SIDE = 64


def _seconds(command: list[object], environment: dict[str, str], checkout: Path) -> list[float]:
    """Time a command, by the clock and in CPU seconds."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        cwd=checkout,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise OSError(done.stderr[-2000:])
    return [time.perf_counter() - start, sum(os.times()[2:4]) - used]


def five_seeds(data: str, plain: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        ours = _seconds(["benchmarks.fewshot", "--dataset", data, "--out", out], plain, Path())[0]
    stock = 5 * _seconds(["benchmarks.contenders.baselines", data], plain, Path())[0]
    print(f"Five seeds on {data}: {ours:.0f} s. Stock Keras, five times one seed: {stock:.0f} s.")
    print(f"Speed-up: {stock / ours:.2f}x, from one turn each.")


def _write_small_files(data: Path, folder: Path, count: int) -> None:
    """Write files that all differ, so that remembering an answer saves no time."""
    pictures = []
    for item in images_below(str(data))[0][:count]:
        with Image.open(item.path) as image:
            pictures.append(np.asarray(image.convert("RGB").resize((SIDE, SIDE))))
    folder.mkdir()
    for number in range(count):
        turn, row = divmod(number, len(pictures))
        rolled = np.roll(pictures[row], divmod(turn, SIDE), axis=(0, 1))
        Image.fromarray(rolled).save(folder / f"{number}.jpg")


def write_mosaics(data: Path, folder: Path, times: int) -> None:
    """Write a larger data set of mosaics, each of four images. Plain repeats would be copies."""
    dataset, random = load_dataset(data), np.random.RandomState(0)
    for part, split in dataset.splits():
        images = split.in_memory().images[:]
        for number, label in enumerate(np.tile(split.labels, times)):
            tiles = images[random.choice(np.flatnonzero(split.labels == label), (2, 2))]
            path = folder / part / dataset.class_names[label] / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.vstack([np.hstack(row) for row in tiles]).squeeze()).save(path)


def against(
    data: Path,
    other: Path,
    rounds: int,
    count: int,
    times: int,
    flags: list[str],
    plain: dict[str, str],
) -> Table:
    """Time `train`, `inspect` and `predict`, here and in another checkout.

    With `flags`, only `train` is timed, with those.
    """
    if not (other / "zach_cli").is_dir() or not data.exists():
        raise InputError(
            "--against takes a checkout of zach-keras, and --end-to-end a folder or a table."
        )
    checkouts, rows = [Path(__file__).parents[2], other], []
    with tempfile.TemporaryDirectory() as name:
        _write_small_files(
            data if data.is_dir() else data.parent, files := Path(name, "files"), count
        )
        if times > 1:
            write_mosaics(data, data := Path(name, "mosaics"), times)
        runs, out = [Path(name, "ours"), Path(name, "other")], ["--out", Path(name, "out.csv")]
        train: list[object] = ["train", data.resolve(), *flags, "--overwrite", "--out"]
        works = {" ".join(["train", data.name, *flags]): [[*train, run] for run in runs]}
        others: dict[str, list[list[object]]] = {
            f"predict {count:,} files, each with its own model": [
                ["predict", run / "model.keras", files, *out] for run in runs
            ],
            "predict one file": [["predict", run, files / "0.jpg", *out] for run in runs],
            f"inspect {data.name}": [["inspect", data.resolve()]] * 2,
        }
        for title, commands in (works if flags else works | others).items():
            turns: list[list[list[float]]] = [[], []]
            for turn, side in itertools.product(range(rounds), (0, 1)):
                side = (side + turn) % 2
                Path(name, "out.csv").unlink(missing_ok=True)
                turns[side].append(_seconds(["zach_cli", *commands[side]], plain, checkouts[side]))
            medians = (statistics.median(t[n] for t in own) for n in (0, 1) for own in turns)
            ratios = [theirs[0] / ours[0] for ours, theirs in zip(*turns, strict=True)]
            rows.append([title, *(f"{value:.1f}" for value in medians), spread(ratios)])
    header = ["Command", "Ours (s)", "The other's", "Our CPU (s)", "The other's CPU", "Speed-up"]
    return Table(f"Against {other}", header, rows, f"Medians of {rounds} alternating turns.")

"""How often the interval of `--learning-curve`'s forecast misses what twice the data really gives.

The halving and the forecast are `train`'s own. The learner is the default model's linear head.
"""

from collections.abc import Sequence

import numpy as np

from zach_keras.data.splitting import hold_out
from zach_keras.evaluation.learning_curve import fit_curve, smaller_protocols
from zach_keras.evaluation.protocols import EvaluationProtocol, Fold
from zach_keras.reporting.tables import Table

from .labelling import Described

SMALL_TEST = 50


def _forecast(data: Described, seed: int) -> tuple[float, ...]:
    """Forecast from half of the training patients, and score what all of them give."""
    every, test = np.flatnonzero(data.sides == "train"), np.flatnonzero(data.sides == "test")
    train = data.whole.take(every)
    half = train.take(hold_out(train, data.task.names, seed, 0.5)[0])
    whole = EvaluationProtocol([Fold(half, test, None)], data.whole.take(test), "", "", [])
    protocols = [*smaller_protocols(whole, data.task, seed), whole]
    outputs = [data.outputs(np.asarray(one.folds[0].train.paths)) for one in protocols]
    small = np.random.RandomState(seed).permutation(test)[:SMALL_TEST]
    curves = [
        fit_curve(protocols, [data.assessed(x, rows) for x in outputs]) for rows in (test, small)
    ]
    real = data.assessed(data.outputs(every), test).scores[curves[0].metric].value
    misses = (not curve.doubled.low <= real <= curve.doubled.high for curve in curves)
    return curves[0].scores[-1].value, curves[0].doubled.value, real, *misses


def projection_table(sets: Sequence[Described], seeds: Sequence[int]) -> Table:
    found = [np.mean([_forecast(data, seed) for seed in seeds], axis=0) for data in sets]
    names = [*(data.name for data in sets), "All"]
    rows = [
        [name, *(f"{x:.3f}" for x in values[:3]), *(f"{x:.0%}" for x in values[3:])]
        for name, values in zip(names, [*found, np.mean(found, axis=0)], strict=True)
    ]
    header = ["Set", "With half", "Forecast", "Real", "Missed", f"With {SMALL_TEST} test images"]
    return Table(f"Doubling the data, {len(seeds)} seeds", header, rows)

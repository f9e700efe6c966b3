"""Table 1 of a paper: the cohort, by split and class."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..data.covariates import Covariate
from ..data.dataset import Dataset
from ..evaluation.learning_curve import patient_count
from ..evaluation.protocols import EvaluationProtocol
from ..tasks.classification import marks
from . import fonts, style
from .plots import Plot
from .tables import Table

_MOST_CLASSES = 6
_MOST_LEVELS = 8


def _summary_rows(header: str, groups: Sequence[np.ndarray]) -> Iterator[list[str]]:
    """Numbers get their median and quartiles, and categories their counts."""
    every = np.concatenate(groups)
    if (covariate := Covariate.fit(header, every)).levels is None:
        numbers = [codes[~np.isnan(codes)] for codes in map(covariate.codes, groups)]
        quartiles = (np.percentile(some, [50, 25, 75]) if len(some) else () for some in numbers)
        yield [
            f"{header}, median (quartiles)",
            *("{:.4g} ({:.4g} to {:.4g})".format(*q) if len(q) else "" for q in quartiles),
        ]
        counts = {
            "missing": [len(cells) - len(some) for cells, some in zip(groups, numbers, strict=True)]
        }
    else:
        codes, spelled = (
            list(map(covariate.codes, groups)),
            pd.Series(every).groupby(covariate.codes(every)),
        )
        common = [code for code in spelled.size().nlargest(_MOST_LEVELS).index if code >= 0]
        counts = {
            spelled.get_group(code).iloc[0] if covariate.levels[int(code)] else "missing": [
                (some == code).sum() for some in codes
            ]
            for code in sorted(common)
        }
        counts["other"] = [(~np.isin(some, common)).sum() for some in codes]
    for name, row in counts.items():
        shares = (
            f"{n} ({n / max(len(cells), 1):.0%})" for n, cells in zip(row, groups, strict=True)
        )
        yield from [[f"{header}: {name}", *shares]] if any(row) else []


def cohort_table(protocol: EvaluationProtocol, dataset: Dataset, headers: Sequence[str]) -> Table:
    """Many classes, or ranges of values, are rows instead of columns."""
    splits = {
        "Training": protocol.folds[-1].train,
        "Validation": dataset.val if dataset.test else None,
        "Test": protocol.tested,
    }
    splits = {"All": protocol.tested} if len(protocol.folds) > 1 else splits
    parts = {name: split for name, split in splits.items() if split}
    labels, names = dataset.target.as_classes(np.concatenate([s.labels for s in parts.values()]))
    ends = np.cumsum(list(map(len, parts.values())))
    by_class = dataset.target.has_classes and len(names) <= _MOST_CLASSES
    groups, counts = {}, []
    for (title, split), marked in zip(
        parts.items(), np.split(marks(labels, len(names)) == 1, ends), strict=False
    ):
        groups[title] = split
        counts.append(marked.sum(axis=0))
        for name, rows in zip(names, marked.T, strict=True) if by_class else ():
            groups[f"{title}: {name}"] = split.take(np.flatnonzero(rows))
    table = [
        [f"{protocol.tested.kind.name.capitalize()}s", *(str(len(s)) for s in groups.values())]
    ]
    if protocol.tested.has_patients:
        table.append(["Patients", *(str(patient_count(split)) for split in groups.values())])
    table += (
        []
        if by_class
        else [[name, *map(str, row)] for name, *row in zip(names, *counts, strict=True)]
    )
    for header in headers:
        table += _summary_rows(header, [split.columns[header] for split in groups.values()])
    note = f"Counts and medians are of {protocol.tested.kind.name}s."
    return Table("Table 1: the cohort", ["", *groups], table, note)


@style.house_style()
def cohort_plot(table: Table) -> Plot:
    lines = [
        [style.short(fonts.escaped(cell), 48) for cell in row]
        for row in (table.header, *table.rows)
    ]
    edges = np.cumsum(
        [0, *(0.07 * max(map(len, column)) + 0.2 for column in zip(*lines, strict=True))]
    )
    figure = Figure((edges[-1], height := 0.22 * (len(lines) + 1)))
    for column, left in enumerate(edges[:-1] / edges[-1]):
        for row, line in enumerate(lines):
            figure.text(
                left,
                1 - 0.22 * (row + 1) / height,
                line[column],
                size=8,
                weight="normal" if row else "bold",
            )
    numbers = pd.DataFrame(list(table.rows), columns=list(table.header))
    return Plot("table-1", figure, table.title, numbers, on_page=False)

"""Table 1 of a paper: the cohort, by site, or else by split and class."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..data.covariates import Covariate, is_missing
from ..data.dataset import Dataset, Split
from ..errors import InputError
from ..evaluation.learning_curve import patient_count
from ..evaluation.protocols import EvaluationProtocol
from ..tasks.classification import marks
from . import fonts, style
from .plots import Plot
from .tables import Table

_MOST_CLASSES = 6
_MOST_LEVELS = 8


def _count_row(title: str, counts: Sequence[int], totals: Sequence[int]) -> Iterator[list[str]]:
    """Yield a row of counts with their shares, unless all are zero."""
    if any(counts):
        pairs = zip(counts, totals, strict=True)
        yield [title, *(f"{count} ({count / max(total, 1):.0%})" for count, total in pairs)]


def _number_rows(covariate: Covariate, groups: Sequence[np.ndarray]) -> Iterator[list[str]]:
    known = [codes[~np.isnan(codes)] for codes in map(covariate.codes, groups)]
    cells = (
        "{:.5g} ({:.5g} to {:.5g})".format(*np.percentile(some, [50, 25, 75])) if len(some) else ""
        for some in known
    )
    unit = f" ({covariate.unit})" if covariate.unit not in covariate.name else ""
    yield [f"{covariate.name}{unit}, median (quartiles)", *cells]
    missing = [len(group) - len(some) for group, some in zip(groups, known, strict=True)]
    yield from _count_row(f"{covariate.name}: missing", missing, list(map(len, groups)))


def _category_rows(covariate: Covariate, groups: Sequence[np.ndarray]) -> Iterator[list[str]]:
    """The commonest categories get a row each, under their first spelling."""
    every, totals = np.concatenate(groups), list(map(len, groups))
    codes, blank = covariate.codes(every), is_missing(every)
    blank &= ~np.isin(codes, [n for n, level in enumerate(covariate.levels or ()) if level])
    common = pd.Series(codes[~blank & (codes >= 0)]).value_counts().index[:_MOST_LEVELS]
    masks = [(every[codes == code][0], codes == code) for code in sorted(common)]
    masks += [("other", ~blank & ~np.isin(codes, common)), ("missing", blank)]
    for name, mask in masks:
        counts = [int(part.sum()) for part in np.split(mask, np.cumsum(totals)[:-1])]
        yield from _count_row(f"{covariate.name}: {name}", counts, totals)


def _parts(protocol: EvaluationProtocol, dataset: Dataset) -> dict[str, Split]:
    """The parts of the cohort that head the table's columns."""
    tested, sites = protocol.tested, protocol.sites
    if sites is not None:
        by_site = {site: tested.take(np.flatnonzero(sites == site)) for site in sorted(set(sites))}
        return {"All sites": tested, **by_site}
    if len(protocol.folds) > 1:
        return {"All": protocol.folds[-1].train}
    validation = dataset.val if dataset.test else None
    splits = {"Training": protocol.folds[-1].train, "Validation": validation, "Test": tested}
    return {name: split for name, split in splits.items() if split}


def cohort_table(protocol: EvaluationProtocol, dataset: Dataset, headers: Sequence[str]) -> Table:
    """Describe the cohort by these columns. A few classes are columns, and many are rows."""
    parts, noun = _parts(protocol, dataset), protocol.tested.kind.name
    labels, names = dataset.target.as_classes(np.concatenate([s.labels for s in parts.values()]))
    members = np.split(marks(labels, len(names)) == 1, np.cumsum(list(map(len, parts.values()))))
    by_class = protocol.sites is None and len(names) <= _MOST_CLASSES
    groups = {}
    for (title, split), marked in zip(parts.items(), members, strict=False):
        groups[title] = split
        for name, rows in zip(names, marked.T, strict=True) if by_class else ():
            groups[f"{title}: {name}"] = split.take(np.flatnonzero(rows))
    totals = list(map(len, groups.values()))
    table = [[f"{noun.capitalize()}s", *map(str, totals)]]
    if protocol.tested.has_patients:
        table.append(["Patients", *(str(patient_count(split)) for split in groups.values())])
    for index, name in () if by_class else enumerate(names):
        counts = [marked[:, index].sum() for marked in members[:-1]]
        table += _count_row(f"Label: {name}", counts, totals)
    note = f"Counts and medians are of {noun}s."
    for header in headers:
        try:
            covariate = Covariate.fit(header, dataset.columns[header], dataset.reading)
        except InputError as error:  # No score depends on this column, so the run goes on.
            note += f" {header} is left out. {str(error).splitlines()[0]}"
            continue
        summary = _number_rows if covariate.numbers else _category_rows
        table += summary(covariate, [split.columns[header] for split in groups.values()])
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
    height = 0.22 * (len(lines) + 1)
    figure = Figure((edges[-1], height))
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
    return Plot("table-1", figure, table.title, numbers)

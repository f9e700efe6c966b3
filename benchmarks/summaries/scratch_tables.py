"""The MDMLP paper's Tables 1 to 3, and the curves of from-scratch runs."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zach_keras.models.parts import trainable_parameters
from zach_keras.models.registry import create_model, is_import_path
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table, mean_std

from ..grids import papers
from ..grids.studies import MDMLP_VARIANTS
from ..measures.cost import multiply_accumulates
from ..natural import SOURCES
from ..runs.groups import Group
from .score_tables import by_data, labels_of
from .timing import Timing

_SIZE_HEADER = ["Parameters (M)", "Paper (quoted)", "Multiply-accumulates (G)", "Paper (quoted) "]


def resolve(name: str) -> tuple[str, dict[str, Any]]:
    return ("mdmlp", MDMLP_VARIANTS[name]) if name in MDMLP_VARIANTS else (name, {})


def _paper_row(group: Group) -> str | None:
    wanted = (group["model"], group["settings"]["options"])
    return next((name for name in papers.MDMLP_ACCURACY if resolve(name) == wanted), None)


@functools.cache
def _sizes(model: str, shape: tuple[int, ...], classes: int, options: str) -> tuple[int, int]:
    network = create_model(model, shape, classes, **json.loads(options))
    return trainable_parameters(network), multiply_accumulates(network)


def _size_cells(parameters: int, operations: int | None, row: str | None, side: int) -> list[str]:
    quoted = [f"{value:.2f}" for value in papers.MDMLP_SIZES.get(row or "", {}).get(side, ())]
    ours = f"{parameters / 1e6:.2f}", f"{operations / 1e9:.2f}" if operations else ""
    return [cell for pair in zip(ours, quoted or ["", ""], strict=True) for cell in pair]


def size_table(
    source: str, names: Sequence[str], size: int | None, options: Mapping[str, Any]
) -> Table:
    """Tabulate the models' sizes. Data that is not the paper's is taken to be like CIFAR-10."""
    like = SOURCES.get(source, SOURCES["cifar10"])
    side, rows = size or like.size, []
    for name in names:
        model, own = resolve(name)
        sizes = _sizes(model, (side, side, 3), like.classes, json.dumps({**own, **options}))
        rows.append([name, *_size_cells(*sizes, None if options else name, side)])
    return Table(f"Sizes at {side} px with {like.classes} classes", ["Model", *_SIZE_HEADER], rows)


def result_tables(
    groups: Sequence[Group], timings: Mapping[str, Timing] | None = None
) -> list[Table]:
    tables = []
    for title, members in by_data(groups).items():
        first = members[0]
        official = first["official"] and first["dataset"] in papers.MDMLP_DATASETS

        def quoted(row: str | None, dataset: str = first["dataset"]) -> str:
            found = zip(
                papers.MDMLP_DATASETS, papers.MDMLP_ACCURACY.get(row or "", ()), strict=False
            )
            return next((f"{value / 100:.4f}" for name, value in found if name == dataset), "")

        rows = []
        for group, label in zip(members, labels_of(members), strict=True):
            shape, row = tuple(group["settings"]["image_shape"]), _paper_row(group)
            operations = None
            # A run folder must not decide what code is imported.
            if not is_import_path(group["model"]):
                options = json.dumps(group["settings"]["options"])
                operations = _sizes(group["model"], shape, len(group["class_names"]), options)[1]
            timing = (timings or {}).get(group["settings_id"])
            rows.append(
                [
                    label,
                    *_size_cells(group["trainable_params"], operations, row, shape[0]),
                    f"{timing.images_a_second:.0f}" if timing else "",
                    str(group["plan"].get("epochs", "")),
                    str(len(group.seeds)),
                    mean_std(group.scores("accuracy")),
                    quoted(row) if official else "",
                ]
            )
        if official and quoted("s-fc"):
            rows.append(["S-FC (not run)", *[""] * 8, quoted("s-fc")])
        header = ["Model", *_SIZE_HEADER, "Images/s", "Epochs", "Seeds", "Accuracy"]
        note = "" if official else "The paper did not use this data, so no accuracy is quoted."
        table = Table(title, [*header, "Paper, 200 epochs (quoted)"], rows, note)
        tables.append(table.without_empty_columns())
    return tables


@style.house_style()
def curves_figure(groups: Sequence[Group]) -> Figure:
    """Plot each run's training loss and validation accuracy, for one data set."""
    words = [label.split() for label in labels_of(groups)]
    shared = [word for word in words[0] if "=" in word and all(word in own for own in words)]
    labels = [" ".join(word for word in own if word not in shared) for own in words]
    figure, panels = style.panels(2, extra=0.7 + 0.07 * max(map(len, labels)))
    if shared:
        figure.supxlabel(f"All runs: {' '.join(shared)}", fontsize=8)
    columns = {"loss": "Training loss", "val_accuracy": "Validation accuracy"}
    for index, (group, label) in enumerate(zip(groups, labels, strict=True)):
        for result in group.results:
            history = pd.read_csv(result.path / "history.csv")
            for axes, column in zip(panels, columns, strict=True):
                if column in history:
                    known = history.dropna(subset=column)
                    marks = style.point_style(index)
                    axes.plot(known["epoch"], known[column], label=label, markersize=3, **marks)
    for axes, name in zip(panels, columns.values(), strict=True):
        axes.set(xlabel="Epoch", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.shared_legend(figure)
    return figure

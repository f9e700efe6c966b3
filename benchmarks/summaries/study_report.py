"""What `benchmarks.report` writes. It reads run folders and never trains."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from zach_keras.errors import InputError
from zach_keras.files import ensure_writable
from zach_keras.reporting import style
from zach_keras.reporting.page import Page
from zach_keras.reporting.tables import Table

from ..runs.folder import RunFolder
from ..runs.groups import Group, group_results
from . import scratch_tables
from .ablation_tables import ablations
from .comparison import Comparison, critical_difference_diagram, rank_table
from .fewshot_output import shots_figure
from .ranks import rank_models
from .score_tables import by_data, score_table
from .timing import Timing, is_training, time_models


class _Writer:
    """Puts each table and figure both on the page and in files of its own."""

    def __init__(self, out: Path) -> None:
        self.out, self.page = ensure_writable(out), Page("Benchmark report")
        self._names: set[str] = set()

    def _name(self, title: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:100]
        while name in self._names:
            name += "-2"
        self._names.add(name)
        return name

    def table(self, table: Table | None) -> None:
        if table:
            self.page.table(table)
            table.write(self.out / "tables", self._name(table.title))

    def figure(self, figure: Figure | None, title: str, caption: str) -> None:
        if figure:
            self.page.figure(figure, f"{title}. {caption}")
            stem = self.out / "figures" / self._name(f"figure {title}").removeprefix("figure-")
            style.save(figure, stem.with_suffix(".png"), stem.with_suffix(".pdf"))


def write_study_report(path: Path, out: Path, timing: bool = True) -> Path:
    folder = RunFolder(path)
    if not (groups := group_results(folder.results())):
        raise InputError(f"{path} holds no finished runs. Give the --out folder of a benchmark.")
    writer = _Writer(out)
    page = writer.page
    page.text(
        f"{sum(len(group.seeds) for group in groups)} finished runs. Only runs that differ in "
        "nothing but their seed are averaged, and nothing is imputed. The main score is macro-F1, "
        "or balanced accuracy for two classes."
    )
    if failures := folder.failures():
        lines = [f"{item['run']}: {item['reason'].splitlines()[-1]}" for item in failures]
        page.details("\n".join([f"{len(failures)} runs failed, and are in no table.", *lines]))
    if timing and is_training(folder):
        page.warning("Runs were in progress, so no model was timed.")
        timing = False
    whole = [group for group in groups if not group["settings"]["shots"]]
    few = [group for group in groups if group["settings"]["shots"]]
    studies = ablations(few)
    varied = {id(g) for study in studies for g in study.groups.values() if g is not study.baseline}
    main = [group for group in few if id(group) not in varied]
    tested = [group for group in main if group.split == "test"]
    timings = time_models([*tested, *whole]) if timing else {}
    if main:
        page.heading("Few-shot scores")
        for title, members in by_data(main).items():
            writer.table(score_table(title, members))
        writer.figure(shots_figure(main), "Learning curve", "Score against images a class.")
    for shots in sorted({group["settings"]["shots"] for group in tested}):
        _compare(writer, [g for g in tested if g["settings"]["shots"] == shots], shots, timings)
    if studies:
        page.heading("Ablations")
    for study in studies:
        writer.table(table := study.table())
        writer.figure(study.figure(), table.title, "A dot is a seed; a bar is the mean.")
    if whole:
        page.heading("From scratch, on whole training sets")
        for table in scratch_tables.result_tables(whole, timings):
            writer.table(table)
        for title, members in by_data(whole).items():
            writer.figure(scratch_tables.curves_figure(members), f"Curves on {title}", "By epoch.")
    page.write(out / "report.html")
    return out / "report.html"


def _compare(
    writer: _Writer, groups: Sequence[Group], shots: int, timings: Mapping[str, Timing]
) -> None:
    page, comparison, at = writer.page, Comparison.of(groups), f"at {shots} shots"
    page.heading(f"Models compared {at}")
    writer.table(comparison.costs(timings))
    for title in comparison.cells:
        writer.table(comparison.differences(title))
    complete = comparison.complete()
    if partial := [label for label in comparison.models if label not in complete]:
        page.warning(
            "The grid is incomplete. These models lack a data set or a seed, and are left out of "
            f"ranks and of means over data sets: {', '.join(partial)}."
        )
    for figure, title, caption in (
        (comparison.regime_spectrum(), "Regime spectrum", "ZACH-ViT minus the others' mean."),
        (comparison.efficiency(True), "Parameter efficiency", "Over all data sets."),
        (comparison.efficiency(False), "Parameter efficiency by data set", "Means over seeds."),
        (comparison.gaps(), "Generalisation gap", "A dot is a seed; a bar is the mean."),
        (comparison.latency(timings), "Latency against score", "For one image, timed alone."),
    ):
        writer.figure(figure, f"{title} {at}", caption)
    everyone = list(complete)
    subsets = {"all models": everyone, "scratch models": comparison.scratch(everyone)}
    for name, labels in subsets.items():
        if len(labels) < 3 or len(complete) < 2:
            page.text(f"No rank test for {name}: it needs three with every run on two data sets.")
            continue
        ranking = rank_models(complete[labels])
        writer.table(rank_table(f"Ranks of {name} {at}", ranking, len(complete)))
        writer.figure(
            critical_difference_diagram(ranking),
            f"Critical difference for {name} {at}",
            "A black bar joins models that Nemenyi's test cannot tell apart.",
        )

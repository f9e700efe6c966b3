"""What a training run's report adds on request: clinical variables and a learning curve."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from ..evaluation.assessment import Assessment, plain
from ..evaluation.learning_curve import LearningCurve
from ..evaluation.metrics import RISK_TITLES, TITLES
from ..learners.covariates import IMAGES_ALONE, VARIABLES_ALONE
from .cohort import cohort_plot
from .learning_curve import curve_plot, curve_table
from .plots import Chapter, Plot
from .score_tables import PAIRED_NOTE, difference_cells, sections_of
from .sections import in_prose, p_in_prose, views_of
from .tables import Table

_ADDED = {IMAGES_ALONE: "the variables", VARIABLES_ALONE: "the images"}
"""What the whole model adds to each of its parts."""


def _unit(whole: Assessment) -> str:
    return "patients" if whole.split.has_patients else f"{whole.noun}s"


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """The parts of a training run's report that go beyond one model on one test.

    Attributes:
        parts: With covariates, the assessments of the images alone and of the variables alone.
        curve: The learning curve, if one was asked for.
        cohort: Table 1.
    """

    parts: Mapping[str, Assessment] = dataclasses.field(default_factory=dict)
    curve: LearningCurve | None = None
    cohort: Table | None = None

    def _parts_at(self, site: str) -> dict[str, Assessment]:
        return {name: part.by_site.get(site, part) for name, part in self.parts.items()}

    def sentences(self, whole: Assessment) -> list[str]:
        """Say what the images add to the clinical variables."""
        metric, changes = whole.task.compared[0], []
        for site, view in views_of(whole).items() if self.parts else ():
            gain = view.minus(self._parts_at(site)[VARIABLES_ALONE], [metric])[metric]
            change = in_prose(gain, sections_of(whole).number_format)
            changes.append(f"{change}{p_in_prose(gain.p)}{site and f', at {site!r}'}")
        opening = f"Adding the images to the clinical variables changed the {TITLES[metric]} by"
        return [f"{opening} {'; and by '.join(changes)}."] if changes else []

    def _covariates_table(self, whole: Assessment) -> Table:
        """Where the sites are pooled, each of them is shown by its first score only."""
        compared = whole.task.compared
        blocks = [(site, view, compared) for site, view in views_of(whole).items()]
        if whole.pooled:
            blocks += [(site, view, compared[:1]) for site, view in whole.by_site.items()]
        rows = []
        for site, view, metrics in blocks:
            parts = self._parts_at(site).values()
            gains = [view.minus(part, metrics) for part in parts]
            for metric in metrics:
                scores = (str(one.scores[metric]) for one in (*parts, view))
                tests = (cell for gain in gains for cell in difference_cells(gain[metric]))
                where = site or "Pooled" * bool(whole.pooled)
                rows.append([where, (TITLES | RISK_TITLES)[metric], *scores, *tests])
        added = (cell for name in self.parts for cell in (f"Added value of {_ADDED[name]}", "p"))
        header = ["Site", "Score", *self.parts, "Both", *added]
        table = Table("Images and clinical variables", header, rows, PAIRED_NOTE)
        return table.without_empty_columns()

    def tables(self, whole: Assessment) -> Iterator[tuple[Chapter, Table]]:
        if self.parts:
            yield Chapter.COVARIATES, self._covariates_table(whole)
        if self.curve:
            yield Chapter.LEARNING_CURVE, curve_table(self.curve, _unit(whole))
        if self.cohort and (self.parts or whole.by_site):
            yield Chapter.DATA, self.cohort

    def plots(self, whole: Assessment) -> Iterator[Plot]:
        if self.curve:
            yield curve_plot(self.curve, _unit(whole))
        if self.cohort:
            yield cohort_plot(self.cohort)

    def as_dict(self, whole: Assessment) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, part in self.parts.items():
            record.setdefault("covariates", {})[name.lower().replace(" ", "_")] = {
                "scores": plain(part.scores),
                "differences": {score: gain._asdict() for score, gain in whole.minus(part).items()},
            }
        return record | ({"learning_curve": self.curve.as_dict()} if self.curve else {})

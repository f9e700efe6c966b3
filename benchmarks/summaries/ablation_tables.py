"""Finding ablations among finished runs, and comparing each variant with its baseline."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure

from zach_keras.evaluation.metrics import TITLES
from zach_keras.files import digest
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table, mean_std
from zach_keras.training.recipes import RECIPES

from ..grids import papers
from ..grids.studies import STUDIES, Study
from ..runs.groups import Group
from .ranks import paired_t_test
from .score_tables import by_data


@dataclasses.dataclass(frozen=True)
class Ablation:
    """The variants of one study that were run on one data set, with all else equal."""

    key: str
    data: str
    groups: dict[str, Group]

    @property
    def study(self) -> Study:
        return STUDIES[self.key]

    @property
    def baseline(self) -> Group:
        return self.groups[next(iter(self.study.variants))]

    def pairs(self, group: Group) -> tuple[list[float], list[float]]:
        """Pair the scores of a variant and of the baseline, on the seeds that both have."""
        seeds = set(group.seeds) & set(self.baseline.seeds)
        return group.only(seeds).scores(), self.baseline.only(seeds).scores()

    def table(self) -> Table:
        base, variants = self.baseline, self.study.variants
        comparable = base["official"] and base["settings"]["shots"] == 50
        quoted = papers.ABLATIONS.get(self.key, {}).get(base["dataset"], ()) if comparable else ()
        paper, rows = dict(zip(variants, quoted, strict=False)), []
        for name in variants:
            cells = ["", "not run", "", "", "", "", ""]
            if group := self.groups.get(name):
                difference = None if group is base else group.difference(base, one_seed=True)
                p = paired_t_test(*self.pairs(group), comparisons=len(variants) - 1)
                cells = [
                    f"{group['params']:,}",
                    str(len(group.seeds)),
                    *(mean_std(group.scores(metric)) for metric in (None, "accuracy", "ece")),
                    str(difference or ""),
                    "" if group is base or np.isnan(p) else f"{p:.3f}",
                ]
            rows.append([name, *cells, papers.shown(paper.get(name))])
        header = ["Variant", "Parameters", "Seeds", TITLES[base.first.metric], "Accuracy"]
        header += [TITLES["ece"], "Difference (95% interval)", "p", "Paper (quoted)"]
        note = (
            "Differences are from the first row, paired by seed and image. p: two-tailed paired "
            f"t-test over seeds, Bonferroni-corrected for {len(variants) - 1} comparisons."
        )
        note += " With one seed, an interval is over the images alone."
        if "Random shuffle" in self.groups:
            note += " Shuffling cannot change an order-free model: that row measures seed noise."
        title = f"{self.study.title}: {self.data}, {base.split} split"
        return Table(title, header, rows, note).without_empty_columns()

    @style.house_style()
    def figure(self) -> Figure:
        height = 0.9 + 0.3 * len(self.groups)
        figure, (scores, differences) = style.panels(2, width=4.0, height=height)
        for row, group in enumerate(self.groups.values()):
            change = np.subtract(*self.pairs(group)) if group is not self.baseline else []
            for axes, values in ((scores, group.scores()), (differences, change)):
                if len(values):
                    axes.plot(values, [row] * len(values), "o", color=style.COLOURS[0], alpha=0.5)
                    axes.plot(np.mean(values), row, "|", color="black", markersize=14)
        for axes, names in ((scores, list(self.groups)), (differences, [""] * len(self.groups))):
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.5, -0.5)
        scores.set_xlabel(TITLES[self.baseline.first.metric])
        differences.set_xlabel("Difference from the baseline, same seed")
        differences.axvline(0, color="0.6", linestyle=":")
        return figure


def ablations(groups: Sequence[Group], keys: Iterable[str] = STUDIES) -> list[Ablation]:
    """Find every study for which the groups hold the baseline and at least one other variant."""
    found = []
    for key in keys:
        for data, members in by_data(groups).items():
            families = _families(STUDIES[key], members)
            for identity, family in families.items():
                title = f"{data} [{identity[:6]}]" if len(families) > 1 else data
                found.append(Ablation(key, title, family))
    return found


def _families(study: Study, groups: Sequence[Group]) -> dict[str, dict[str, Group]]:
    standard = dataclasses.asdict(RECIPES[study.recipe])
    varied = {field for _, changes in study.variants.values() for field in changes}
    families: dict[str, dict[str, Group]] = {}
    for name, (options, changes) in study.variants.items():
        for group in groups:
            recipe = group["full_recipe"]
            if (
                (group["recipe"], group["model"]) == (study.recipe, standard["default_model"])
                and group["settings"]["options"] == options
                and all(recipe[field] == changes.get(field, standard[field]) for field in varied)
            ):
                rest = {field: value for field, value in recipe.items() if field not in varied}
                identity = digest({**rest, "others": group.key_without("options", "recipe")})
                families.setdefault(identity, {})[name] = group
    baseline = next(iter(study.variants))
    return {key: found for key, found in families.items() if baseline in found and len(found) > 1}

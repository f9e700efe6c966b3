"""The table of few-shot scores, for the terminal and for the report."""

from collections.abc import Sequence

from zach_keras.evaluation.metrics import TITLES
from zach_keras.reporting.tables import Table, mean_std

from ..grids import papers
from ..runs.groups import Group

INTERVALS = " Intervals are over both test images and seeds, and need at least two seeds."


def _is_as_published(group: Group) -> bool:
    return group["official"] and group["settings"]["shots"] == 50 and group.split == "test"


def paper_score(group: Group) -> papers.Score | None:
    """Give the quoted score, but only for a run on the official set at the paper's 50 shots."""
    is_comparable = _is_as_published(group) and group["recipe"] != papers.FULLER_RECIPE
    return papers.table_2(group["dataset"], group["model"]) if is_comparable else None


def fuller_score(group: Group) -> str:
    """Quote the macro-F1 under the author's fuller protocol, at its size and its epochs."""
    run = group["model"], group["recipe"], group["settings"]["image_shape"][0]
    if not _is_as_published(group) or run != ("zach-vit", papers.FULLER_RECIPE, papers.FULLER_SIDE):
        return ""
    by_dataset = papers.FULLER_PROTOCOL.get(group["plan"]["epochs"], {})
    score = by_dataset.get(group["dataset"].removesuffix(f"_{papers.FULLER_SIDE}"))
    return f"{score:.3f}" if score else ""


def data_key(group: Group) -> tuple:
    settings = group["settings"]
    name = group["dataset"] + ("" if group["task"] == "multiclass" else f", {group['task']}")
    return name, settings["data_checksum"], tuple(settings["image_shape"]), group.split


def by_data(groups: Sequence[Group]) -> dict[str, list[Group]]:
    """Sort groups by the data that they were scored on, under titles that differ."""
    found: dict[tuple, list[Group]] = {}
    for group in groups:
        found.setdefault(data_key(group), []).append(group)
    names = [key[0] for key in found]
    titled = {}
    for (name, checksum, shape, split), members in found.items():
        detail = f" ({shape[-3]} px, {checksum[:12]}, {split})" if names.count(name) > 1 else ""
        titled[name + detail] = members
    return titled


def labels_of(groups: Sequence[Group], ignore: Sequence[str] = ("shots",)) -> list[str]:
    """Name each group, as briefly as will tell those with different settings apart."""
    recipes = {group["recipe"] for group in groups if group["model"] != "logreg"}
    # The default recipe goes unnamed: "abmil paper" would read as a quoted figure.
    named = recipes - {"paper"} if len(recipes) > 1 else set()
    names = [
        " ".join(
            filter(None, [g["model"], g["recipe"] if g["recipe"] in named else "", g.first.variant])
        )
        for g in groups
    ]
    keys = [group.key_without("data_checksum", "image_shape", "task", *ignore) for group in groups]
    return [
        f"{name} [{key[:6]}]"
        if len({k for n, k in zip(names, keys, strict=True) if n == name}) > 1
        else name
        for name, key in zip(names, keys, strict=True)
    ]


def score_table(title: str, groups: Sequence[Group]) -> Table:
    """Tabulate the scores of one data set's groups."""
    first = groups[0]
    main = TITLES[first.first.metric]
    header = ["Model", "Recipe", "Shots", "Seeds", *TITLES.values(), "Train-test gap"]
    rows = [
        [
            label,
            group["recipe"],
            str(group["settings"]["shots"] or "all"),
            str(len(group.seeds)),
            *(mean_std(group.scores(metric)) for metric in TITLES),
            mean_std([result.gap for result in group.results]),
            str(group.interval()),
            papers.shown(paper_score(group)),
            fuller_score(group),
        ]
        for group, label in zip(groups, labels_of(groups), strict=True)
    ]
    note = f"Mean ± standard deviation over seeds. Main score: {main}; the gap is in that score."
    note += INTERVALS
    if any(row[-2] for row in rows):
        note += " The paper's figure is that score under its own protocol."
    elif not first["official"]:
        note += " This is not an official MedMNIST file, so no published score applies."
    header += ["Main score (95% interval)", "Paper (quoted)", "Author's macro-F1 (quoted)"]
    return Table(f"{title}, {first.split} split", header, rows, note).without_empty_columns()

"""Which column of a table is the image, the label, the split or the patient."""

import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Sequence

from ..errors import InputError, abbreviated, arg
from ..tasks import inferred_task
from ..text import spelling_key, words
from .cells import Row
from .locate import Locator, as_path
from .manifest import WAY_OUT, split_named
from .reading import Reading, is_none
from .walk import refuse_formats


def _tiers(*tiers: str) -> list[list[str]]:
    return [tier.split() for tier in tiers]


# A name in an earlier tier wins. Two columns in one tier are an error.
PATH = _tiers(
    "path",
    "filepath imagepath file filename image imagename img",
    "imageid imgid imgpath imgname imagefile imagefilename imageindex fname paths files images",
)
LABEL = _tiers(
    "label",
    "labels class classname category diagnosis target",
    "dx finding findings findinglabels classlabel groundtruth grade y choice",
)
_OUTCOMES = {"pathology", "histology", "outcome", "classification", "result", "truth", "condition"}
"""These are never taken unasked, but they put any usual name other than "label" in doubt."""
_SECOND_READING = {"label", "diagnosis", "class"}
_COVARIATES = {
    *("sex", "gender", "age", "site", "hospital", "centre", "center", "clinic", "scanner"),
    *("device", "view", "side", "eye", "laterality", "source", "fold", "note", "notes", "comment"),
    *("frontal", "lateral", "ap", "pa", "projection", "rad", "reader", "annotator", "rater"),
}
_MOST_CLASSES = 20
ID_WORDS = {
    *("id", "uid", "uuid", "guid", "identifier", "no", "nr", "num", "number", "code", "key"),
    *("hash", "index", "idx", "ref", "pseudonym"),
}
_PERSON = "patient|subject|participant|person|donor|animal"
_ID = "|".join(sorted(ID_WORDS))
_ANONYMOUS = "(anon|anonymi[sz]ed|deid|pseudo|unique|study)?"
_PATIENT = [
    re.compile(pattern)
    for pattern in (
        "patientid",
        f"patient({_ID})*|pat({_ID})|ptid|pid|idpatient|mrn",
        f"{_ANONYMOUS}(({_PERSON})({_ID})*|(pt|subj)({_ID})+)",
        "patientname",
        "caseid|case|lesionid",
    )
]
"""The headers of patients, from the surest. The last are of units that a patient has several of."""
SITE = re.compile("(site|centre|center|hospital|clinic|institution)(id|name|code)?")
_SPLIT = {"set", "subset", "partition", "dataset", "fold", "phase", "usage", "splits", "datasplit"}

_MARKS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n", ""), False),
}
_SAMPLED_ROWS = 40


def header_key(header: str) -> str:
    return "".join(words(header)) or header


def patient_rank(header: str) -> int | None:
    """Return how surely a header names the patient, from 0, or None if it does not."""
    key = header_key(header)
    return next((rank for rank, pattern in enumerate(_PATIENT) if pattern.fullmatch(key)), None)


def names_a_person(header: str) -> bool:
    return patient_rank(header) in range(len(_PATIENT) - 1)


def could_name_label(header: str) -> bool:
    """Say whether a column with this header could put one called "label" in doubt."""
    is_usual = header_key(header) in itertools.chain(*LABEL)
    return is_usual or bool(_SECOND_READING & set(words(header)))


def mark(cell: str) -> bool | None:
    """Read a cell of a yes-or-no column. Return None if it is neither."""
    return _MARKS.get(cell if cell in _MARKS else spelling_key(cell))


@dataclasses.dataclass
class Columns:
    """A table's cells by column, and the choices among them."""

    source: str
    header: list[str]
    cells: list[list[str]]
    reading: Reading

    @classmethod
    def of_rows(cls, source: str, header: Row, rows: Sequence[Row], reading: Reading) -> "Columns":
        """Turn rows into columns. A short row is padded with blanks."""
        width = len(header.cells)
        padded = [(row.cells + [""] * width)[:width] for row in rows]
        cells = list(map(list, zip(*padded, strict=True))) or [[] for _ in range(width)]
        return cls(source, list(header.cells), cells, reading)

    def pop(self, header: str) -> list[str]:
        """Return the cells under a header, if it is there, and hide that column from all else."""
        if not self.lookup(header):
            return []
        column = self.lookup(header)[0]
        cells, self.header[column] = self.cells[column], ""
        self.cells[column] = [""] * len(cells)
        return cells

    def _listing(self, columns: Sequence[int] | None = None) -> str:
        names = self.header if columns is None else [self.header[i] for i in columns]
        return ", ".join(filter(None, names[:40]))

    def lookup(self, name: str) -> list[int]:
        """Return the columns with this name, in another spelling if none has it exactly."""
        if not name:
            return []
        exact = [i for i, header in enumerate(self.header) if header == name]
        return exact or [i for i, h in enumerate(self.header) if header_key(h) == header_key(name)]

    def _only(self, candidates: Sequence[int], option: str) -> int | None:
        if len({tuple(self.cells[i]) for i in candidates}) > 1:
            role = option.removesuffix("_column")
            both = f" For a case of several, give them as A,B, and {arg('case_by')}."
            raise InputError(
                f"{self.source} has several columns that could be the {role}: "
                f"{self._listing(candidates)}. Choose one with {arg(option)}."
                f"{both if role == 'path' else ''}"
            )
        return candidates[0] if candidates else None

    def given(self, name: str, option: str) -> int:
        if (column := self._only(self.lookup(name), option)) is None:
            raise InputError(
                f"{self.source} has no column {name!r} for {arg(option)}. "
                f"Its header row has: {self._listing()}."
            )
        return column

    def usual(self, tiers: list[list[str]], option: str, taken: Sequence[int | None]) -> int | None:
        keys = {i: header_key(h) for i, h in enumerate(self.header) if i not in taken}
        by_tier = ([i for i, key in keys.items() if key in tier] for tier in tiers)
        return self._only(next(filter(None, by_tier), []), option)

    def path(self, locator: Locator) -> int:
        if self.reading.path_column:
            return self.given(self.reading.path_column, "path_column")
        if (usual := self.usual(PATH, "path_column", ())) is not None:
            return usual

        def names(exists: Callable[[str], bool], cells: list[str]) -> bool:
            sample = cells[:: max(1, len(cells) // _SAMPLED_ROWS)]
            paths = {cell: locator.find(as_path(cell)) for cell in sample if cell}
            return sum(any(map(exists, some)) for some in paths.values()) > 0.8 * len(sample)

        masks = self.lookup(self.reading.mask_column or "")
        named = [i for i, header in enumerate(self.header) if header and i not in masks]
        candidates = [i for i in named if names(os.path.isfile, self.cells[i])]
        if not candidates:  # Labels and patients often name folders too, so files come first.
            labels = [*self._usual_labels(), *self.lookup(self.reading.label_column or "")]
            candidates = [
                i for i in named if i not in labels and names(os.path.isdir, self.cells[i])
            ]
        if (column := self._only(candidates, "path_column")) is None:
            refuse_formats(locator.namesakes(cell for i in named for cell in self.cells[i]))
            raise InputError(
                f"{self.source} needs a header row with a column of paths or image ids, and none "
                f"of these names files below {locator.root}: {self._listing()}. Name it with "
                f"{arg('path_column')}, and the images' folder with {arg('image_root')}. {WAY_OUT}"
            )
        return column

    def split(self, taken: Sequence[int | None]) -> int | None:
        """Return the column of splits, if there is one."""
        stored = self.reading.stored.get("split_column")
        name = self.reading.split_column or (stored if stored and self.lookup(stored) else None)
        if is_none(name):
            return None
        if name or self.lookup("split"):
            return self.given(name or "split", "split_column")
        free = (column for column in range(len(self.header)) if column not in taken)
        return self._only(list(filter(self._holds_splits, free)), "split_column")

    def sides(self, column: int) -> dict[str, str | None]:
        """Return the split that each cell of a column stands for, or None."""
        cells, side = set(self.cells[column]), self._flagged_side(column)
        if side is None:
            return {cell: split_named(cell) for cell in cells}
        other = "test" if side == "train" else "train"
        return {cell: (side if mark(cell) else other) if cell else None for cell in cells}

    def _flagged_side(self, column: int) -> str | None:
        """Return the split that a yes-or-no column such as `is_valid` marks."""
        flags = all(mark(cell) is not None for cell in set(self.cells[column]))
        return split_named(self.header[column]) if flags else None

    def _holds_splits(self, column: int) -> bool:
        cells, parts = self.cells[column], words(self.header[column])
        if side := self._flagged_side(column):
            # A column called "test" may be a laboratory's, and "is_valid" a check of quality.
            rare = sum(map(bool, map(mark, cells))) < len(cells) / 2
            return len(set(cells)) > 1 and (side == "train" or (parts[0] == "is" and rare))
        distinct = set(filter(None, cells))
        named = {cell: split_named(cell) for cell in distinct} if len(distinct) <= 12 else {}
        most = sum(bool(named.get(cell)) for cell in cells) > len(cells) / 2
        both = "train" in named.values() and len(set(named.values()) - {None}) > 1
        return both or (most and "".join(parts) in _SPLIT)

    def patient(self, taken: Sequence[int | None]) -> int | None:
        """Return the column that the user or a model names, or else the one with the surest name.

        Its rivals are judged later, when the labels are known.
        """
        name = self.reading.group_by or self.reading.stored.get("group_by")
        if name and self.lookup(name) and not is_none(name):
            return self.given(name, "group_by")
        if self.reading.group_by or is_none(name):
            return None
        ranks = {i: patient_rank(header) for i, header in enumerate(self.header) if i not in taken}
        ranked = sorted((rank, i) for i, rank in ranks.items() if rank is not None)
        return ranked[0][1] if ranked else None

    def named_labels(self) -> list[int]:
        """Return the label column or the one-hot columns, if the user or a usual name says."""
        one, several = self.reading.label_column, self.reading.label_columns
        if one and several:
            raise InputError(f"Give {arg('label_column')} or {arg('label_columns')}, not both.")
        if several:
            names = several.split(",") if isinstance(several, str) else map(str, several)
            columns = list(dict.fromkeys(self.given(n.strip(), "label_columns") for n in names))
            if len(columns) < 2:
                raise InputError(
                    f"{arg('label_columns')} takes a column for each class or finding. "
                    f"For one column, use {arg('label_column')}."
                )
            return columns
        if one:
            return [self.given(one, "label_column")]
        return self._trained_labels() or self._likely_label()

    def _trained_labels(self) -> list[int]:
        """Return the columns that a model's training named. Only a plain "label" may stand in."""
        names = self.reading.stored.get("label_columns", [])
        present = [self.given(name, "label_columns") for name in names if self.lookup(name)]
        if len(present) >= min(len(names), 2):
            return present
        if self.lookup("label") and not self.reading.stored.get("label_passed_over"):
            return []
        raise InputError(
            f"The model was trained on the labels under {abbreviated(names)}, which {self.source} "
            f"lacks. Name its own with {arg('label_columns' if names[1:] else 'label_column')}. "
            f"Its header row has: {self._listing()}."
        )

    def _usual_labels(self) -> list[int]:
        stored = header_key(self.reading.stored.get("inferred_label", ""))
        keys = {*itertools.chain(*LABEL), stored} - {""}
        return [i for i, header in enumerate(self.header) if header_key(header) in keys]

    def _could_be_label(self, column: int) -> bool:
        values = set(self.cells[column]) - {""}
        numbers = all(re.fullmatch(r"[-+\d.,e]+", value) for value in values)
        few = max(2, len(self.cells[column]) / 2)
        return 1 < len(values) <= (min(few, _MOST_CLASSES) if numbers else few)

    def _likely_label(self) -> list[int]:
        """Return the column with a usual name. Ask if another could be the label and differs."""
        usual, best = self._usual_labels(), self.usual(LABEL, "label_column", ())
        if not usual:
            return []
        best = usual[0] if best is None else best
        labels, plain = self.cells[best], header_key(self.header[best]) == "label"

        def is_rival(column: int) -> bool:
            cells, header = self.cells[column], self.header[column]
            shares_values = bool(set(cells) & set(labels) - {""})
            # A synonym, such as class names beside their numbers, says nothing else.
            pairs = {pair for pair in zip(cells, labels, strict=True) if pair[1]}
            synonym = len(pairs) == len({cell for cell, _ in pairs}) == len(set(labels) - {""})
            if cells == labels or (synonym and not shares_values):
                return False
            second_reading = shares_values and _SECOND_READING & set(words(header))
            named = column in usual or (not plain and header_key(header) in _OUTCOMES)
            return bool(second_reading) or (named and self._could_be_label(column))

        self._only([best, *filter(is_rival, range(len(self.header)))], "label_column")
        return [best]

    def remaining_labels(self, taken: Sequence[int | None]) -> list[int]:
        """Return the only column that is left, or yes-or-no columns that can be nothing else."""
        options = self.reading.case_by, self.reading.mask_column, self.reading.site
        taken = [*taken, *(column for name in options for column in self.lookup(name or ""))]
        free = [
            column
            for column, name in enumerate(self.header)
            if name and column not in taken and patient_rank(name) is None
        ]
        distinct = {i: set(self.cells[i]) for i in free}
        few_values = len(distinct[free[0]]) <= max(2, len(self.cells[0]) / 2) if free else False
        if len(free) == 1 and (
            few_values or self.reading.task or inferred_task([*distinct[free[0]]])
        ):
            return free
        flags = [i for i in free if all(mark(cell) is not None for cell in distinct[i])]
        flags = [i for i in flags if any(distinct[i])]
        rows = zip(*(self.cells[i] for i in flags), strict=True)
        marks = [sum(map(bool, map(mark, row))) for row in rows if any(row)]
        one_hot = len(flags) > 1 and max(marks) == 1 and marks.count(1) >= 0.9 * len(marks)
        others = (i for i in free if i not in flags and self._could_be_label(i))
        has_no_rival = all(_COVARIATES & set(words(self.header[i])) for i in others)
        if one_hot and has_no_rival:
            return flags
        are_findings = has_no_rival and not any(
            _COVARIATES & {*words(self.header[i])} for i in flags
        )
        if len(flags) > 1 and (flags == free or are_findings or self.reading.several_labels):
            return flags
        few = [i for i in free if 1 < len(distinct[i] - {""}) <= _MOST_CLASSES]
        several = (
            " Its yes-or-no columns are not one-hot: if they are multi-label findings, give "
            f"{arg('task', 'multilabel')}."
            if flags[1:] and not one_hot
            else ""
        )
        raise InputError(
            f"{self.source} does not say which column is the label.{several} Name it with "
            f"{arg('label_column')}, or several with {arg('label_columns')}. "
            f"It could be: {self._listing(few or free) or 'none, as there is no other column'}."
        )

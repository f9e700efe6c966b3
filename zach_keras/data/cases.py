"""Joining decoded files into cases."""

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..decoding.files import FileFacts
from ..errors import InputError, counted, listed
from ..inputs.case import check_case_length
from ..inputs.stores import Images, Stacks
from ..sources.listing import Item


class Cases(NamedTuple):
    """`rows` are each case's files, in order of name, so that no listing's order matters."""

    names: list[str]
    rows: list[list[int]]

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Cases":
        by_case = collections.defaultdict(list)
        for row, item in enumerate(items):
            by_case[item.case].append(row)
        rows = [sorted(members, key=lambda row: items[row].name) for members in by_case.values()]
        return cls(list(by_case), rows)

    @property
    def firsts(self) -> list[int]:
        return [rows[0] for rows in self.rows]

    def images(self, by_file: Images) -> Stacks:
        files = cast(Stacks, by_file)
        members = [np.concatenate([files.members[row] for row in rows]) for rows in self.rows]
        for name, frames in zip(self.names, members, strict=True):
            check_case_length(len(frames), f"The case {name}")
        return Stacks(files.images, members)

    def files(self, facts: Sequence[FileFacts]) -> list[FileFacts]:
        return [
            facts[first]._replace(others=tuple(facts[row] for row in rest))
            for first, *rest in self.rows
        ]

    def shared(self, cells: Sequence[str] | np.ndarray) -> list[str]:
        """For each case, the cell that all its files have, or else a blank."""
        distinct = ({cells[row] for row in rows} for rows in self.rows)
        return [values.pop() if len(values) == 1 else "" for values in distinct]

    def check_same(
        self,
        items: Sequence[Item],
        what: str,
        texts: Sequence[Any],
        differ: Callable[[list[int]], bool] | None = None,
    ) -> None:
        """Raise, naming the files, if a case's files differ in something. Blank agrees with all."""

        def several(rows: list[int]) -> bool:
            return len(set(filter(None, (texts[row] for row in rows)))) > 1

        lines = []
        for name, rows in zip(self.names, self.rows, strict=True):
            if (differ or several)(rows):
                one_each = {texts[row]: row for row in rows[::-1]}.values()
                shown = sorted({*one_each, *rows[:4]})
                lines.append(
                    f"{name}: " + ", ".join(f"{items[n].name} ({texts[n]})" for n in shown)
                )
        if lines:
            heading = (
                f"A case has one {what}, and the images of {counted(len(lines), 'case')} have "
                f"conflicting {what}s. Correct them, or join the images by something else."
            )
            raise InputError(listed(heading, lines, 20))

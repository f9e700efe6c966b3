"""Opening the data that a folder's finished runs were trained on."""

import argparse
from collections.abc import Iterator, Sequence

from zach_keras.data.dataset import Dataset
from zach_keras.errors import InputError

from ..runs.folder import RunFolder
from ..runs.grid import open_data
from ..runs.groups import Group, group_results
from ..summaries.score_tables import by_data


def _opened(group: Group, args: argparse.Namespace) -> Dataset:
    """Open the data that has a run's checksum. Some stored runs do not say where it is."""
    settings, stored = group["settings"], group.first.record.get("source", {})
    own = {"size": None, "data_dir": None, **stored, "task": group["task"]}
    own |= {"data_dir": args.data_dir} if args.data_dir else {}
    official = [group["dataset"]] if group["official"] else []
    for source in (*args.dataset, *filter(None, [own.get("source")]), *official):
        for size in dict.fromkeys([own["size"], settings["image_shape"][-2]]):
            try:
                found = open_data(**own | {"source": source, "size": size})
            except InputError:
                continue
            shape = list(found.image_shape) == settings["image_shape"]
            if shape and found.checksum == settings["data_checksum"]:
                return found
    raise InputError(
        f"The data of the runs on {group['dataset']} has moved or changed. Give it with --dataset."
    )


def with_data(args: argparse.Namespace) -> Iterator[tuple[str, Dataset, Sequence[Group]]]:
    """Give the title, the images and the groups of runs of each data set in `args.folder`."""
    if not (groups := group_results(RunFolder(args.folder).results())):
        raise InputError(f"{args.folder} holds no finished runs. Give a benchmark's --out folder.")
    for title, members in by_data(groups).items():
        yield title, _opened(members[0], args), members

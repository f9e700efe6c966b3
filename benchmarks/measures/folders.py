"""A data set as the benchmarks take it: a table, or a folder that may hold `labels.csv`."""

from pathlib import Path

_TABLE = "labels.csv"


def table_or_folder(source: Path) -> Path:
    return source / _TABLE if (source / _TABLE).is_file() else source


def name_of(source: Path) -> str:
    """Name a data set. Every folder's table has the same name, so it takes its folder's."""
    return (source.parent if source.name == _TABLE else source).resolve().stem

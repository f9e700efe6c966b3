"""The folder of one `train` run: a finished run in it is never overwritten by accident."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, arg
from ..files import PathLike, ensure_writable, remove_partials
from ..outputs import check_replaceable, is_replaceable, replacing
from ..sources.manifest_file import NAME as MANIFEST
from .record import read_record

FILES = (
    "model.keras",
    "report.html",
    "predictions.csv",
    "columns.csv",
    "history.csv",
    "model-card.md",
    "review.csv",
    "fingerprints.npz",
    MANIFEST,
    "splits.npz",
    "offered.npz",
    "run.json",
)
"""A run's possible files, in the order of publishing. The last marks the run as finished."""

FIGURES = "figures"
PLOT_NAMES = (
    *("confusion-matrix", "roc", "calibration", "precision-recall", "decision-curve", "table-1"),
    *("predicted-against-true", "bland-altman", "sites", "learning-curve", "training"),
)
"""The names of the figures that a run may write. Any other files there are the user's."""
_UNFINISHED = "unfinished"
_PUBLISHING = "publishing"


def staged_files(stage: Path) -> list[str]:
    """List the files to publish, in order."""
    figures = sorted(path.relative_to(stage).as_posix() for path in stage.glob(f"{FIGURES}/[!.]*"))
    return figures + [name for name in FILES if (stage / name).exists()]


class Output:
    def __init__(self, path: PathLike, overwrite: bool) -> None:
        self.path, self.overwrite = ensure_writable(path), overwrite
        self._check(f"{_UNFINISHED}-*")

    def _check(self, stage: str) -> None:
        # A manifest alone is no run: `inspect` writes one too.
        present = [name for name in FILES if name != MANIFEST and (self.path / name).exists()]
        present += [
            f"{FIGURES}/{path.name}"
            for path in self.path.glob(f"{FIGURES}/*")
            if path.stem in PLOT_NAMES
        ]
        interrupted = FILES[-1] not in present and any(self.path.glob(f"{stage}/{_PUBLISHING}"))
        if present and not interrupted and not self.overwrite:
            raise InputError(
                f"{self.path} holds a run already ({present[0]}). "
                f"Choose another {arg('out')}, or replace it with {arg('overwrite', True)}."
            )
        check_replaceable(self.path / MANIFEST, self.overwrite or interrupted)

    def _publish_manifest(self, stage: Path) -> None:
        """A manifest that was edited may hold labels that are nowhere else, so it is kept."""
        target = self.path / MANIFEST
        if not is_replaceable(target):
            spare = (self.path / f"manifest-edited-{number}.csv" for number in itertools.count(1))
            target.replace(next(path for path in spare if not path.exists()))
        if (stage / MANIFEST).exists():
            with replacing(target, overwrite=True):
                (stage / MANIFEST).replace(target)
        else:
            target.unlink(missing_ok=True)

    def _earlier_files(self) -> list[str]:
        with contextlib.suppress(InputError, OSError, KeyError):
            return read_record(self.path / FILES[-1]).get("files", [])
        return []

    @contextlib.contextmanager
    def staging(self, settings_id: str) -> Iterator[Path]:
        """Yield the folder of these settings' checkpoints, and publish what is written there."""
        stage = self.path / f"{_UNFINISHED}-{settings_id}"
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another command is training in {self.path}.") from error
        with lock:
            self._check(stage.name)
            remove_partials(ensure_writable(stage))
            try:
                yield stage
            except BaseException:
                with contextlib.suppress(OSError):
                    stage.rmdir()  # Only if there is nothing to resume from.
                raise
            (stage / _PUBLISHING).touch()
            earlier = self._earlier_files()
            (self.path / FILES[-1]).unlink(missing_ok=True)
            self._publish_manifest(stage)
            names = staged_files(stage)
            ours = {*FILES, *(f"{FIGURES}/{n}.{end}" for n in PLOT_NAMES for end in ("pdf", "csv"))}
            for name in ours.intersection(earlier).difference(names, [MANIFEST]):
                (self.path / name).unlink(missing_ok=True)
            for name in names:
                (self.path / name).parent.mkdir(exist_ok=True)
                (stage / name).replace(self.path / name)
            shutil.rmtree(stage)

"""Clips. Containers other than GIF need the `video` extra."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from ..errors import require
from .pixels import CLIP_FRAMES, BadImage, Pixels, as_pillow, evenly_in_time
from .plain import from_pillow

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif")
LONGEST_SECONDS = 3600
MOST_STORED_FRAMES = 216_000
FRAME_PIXEL_LIMIT = 4096**2
_ATOMS = (b"ftyp", b"moov", b"mdat", b"wide", b"free")


def container_of(start: bytes) -> str | None:
    """From a file's first bytes. Naming it keeps FFmpeg from following a playlist elsewhere."""
    signatures = {
        "gif": start.startswith(b"GIF8"),
        "mov": start[4:8] in _ATOMS,
        "avi": start.startswith(b"RIFF") and start[8:12] == b"AVI ",
        "matroska": start.startswith(b"\x1a\x45\xdf\xa3"),
    }
    return next(filter(signatures.get, signatures), None)


def _check(frames: int, seconds: float, height: int, width: int) -> tuple[int, int, int]:
    if seconds > LONGEST_SECONDS or frames > MOST_STORED_FRAMES:
        raise BadImage(
            f"it is longer than the limit of {LONGEST_SECONDS // 60} minutes or "
            f"{MOST_STORED_FRAMES:,} frames; cut it into clips"
        )
    if height * width > FRAME_PIXEL_LIMIT:
        raise BadImage(f"its frames of {width} x {height} are above the limit of 4096 x 4096")
    return min(frames, CLIP_FRAMES), height, width


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream, which is checked against the limits."""
    file.seek(0)
    name = container_of(file.read(16))
    file.seek(0)
    with require("av", "video").open(file, "r", name) as container:
        if not container.streams.video:
            raise BadImage("it holds no video")
        stream = container.streams.video[0]
        _check(stream.frames, (container.duration or 0) / 1e6, stream.height, stream.width)
        yield container, stream


def _is_gif(file: IO[bytes]) -> bool:
    file.seek(0)
    return container_of(file.read(16)) == "gif"


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    """A clip's size is as it is shown. One whose header gives no count has at least two frames."""
    if _is_gif(file):
        gif: Any = Image.open(file, formats=["GIF"])
        return _check(gif.n_frames, 0, gif.height, gif.width)
    with _opened(file) as (container, stream):
        height, width, _ = _upright(next(container.decode(stream))).shape
        return _check(stream.frames or 2, 0, height, width)


def _starts(file: IO[bytes]) -> np.ndarray:
    """When each frame is shown, from the packets alone."""
    with _opened(file) as (container, stream):
        packets = (packet for packet in container.demux(stream) if packet.size)
        stamps = [(p.pts, p.is_discard) for p in itertools.islice(packets, MOST_STORED_FRAMES + 1)]
        _check(len(stamps), 0, 1, 1)
        shown = [time for time, is_discarded in stamps if not is_discarded]
        starts = np.arange(len(shown)) if None in shown else np.sort(shown)
        stated = stream.frames * 1.0 / stream.average_rate if stream.frames else 0
        if container.format.name.startswith("matroska"):
            stated = (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
        seconds = float(np.ptp(starts) * stream.time_base) if len(starts) > 1 else 0.0
        is_short = seconds * (1 + 3 / max(len(starts), 1)) < 0.95 * stated
        if not shown or (is_short and len(stamps) != stream.frames and len(stamps) > 1):
            raise BadImage("the clip is cut short")
        return starts


def _upright(frame: Any) -> np.ndarray:
    """A frame as a player shows it, by its display matrix."""
    values = np.atleast_3d(
        frame.to_ndarray(format="gray" if frame.format.name == "gray" else "rgb24")
    )
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return values
    a, b, _, c, d = np.frombuffer(bytes(matrix), "int32")[:5].tolist()
    if abs(b) > abs(a):
        values, a, d = values.swapaxes(0, 1), c, b
    return values[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _gif_frames(file: IO[bytes]) -> Iterator[Pixels]:
    gif: Any = Image.open(file, formats=["GIF"])
    durations = []
    for index in range(gif.n_frames if gif.n_frames > CLIP_FRAMES else 0):
        gif.seek(index)
        durations.append(gif.info.get("duration") or 100)
    for index in evenly_in_time(
        np.cumsum([0, *durations[:-1]]) if durations else range(gif.n_frames)
    ):
        gif.seek(index)
        yield dataclasses.replace(from_pillow(gif.convert("RGBA"), "GIF"), frame=index)


def read_frames(file: IO[bytes]) -> Iterator[Pixels]:
    """Up to `CLIP_FRAMES`, one at a time."""
    if _is_gif(file):
        yield from _gif_frames(file)
        return
    wanted = set(evenly_in_time(_starts(file)))
    with _opened(file) as (container, stream):
        for index, frame in enumerate(container.decode(stream)):
            if frame.is_corrupt:
                raise BadImage(f"frame {index + 1} is damaged")
            if index in wanted:
                wanted.remove(index)
                yield Pixels(as_pillow(_upright(frame)), "video", frame=index)
    if wanted:
        raise BadImage("the clip is cut short")

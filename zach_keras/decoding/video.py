"""Clips. Containers other than GIF need the `video` extra."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from ..errors import require
from .pixels import CLIP_FRAMES, BadImage, Pixels, as_pillow, evenly_in_time
from .plain import from_pillow
from .quirks import NO_QUIRKS, Quirks

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif")
LONGEST_SECONDS = 3600
MOST_STORED_FRAMES = 216_000
FRAME_PIXEL_LIMIT = 4096**2
_ATOMS = (b"ftyp", b"moov", b"mdat", b"wide", b"free")


def container_of(start: bytes) -> str | None:
    """Name a container by its first bytes. Told its name, FFmpeg follows no playlist elsewhere."""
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
    """Open the container and its video stream, which is checked against the limits."""
    file.seek(0)
    name = container_of(file.read(16))
    file.seek(0)
    av = require("av", "video")
    # Titles are often not in UTF-8, and nothing here reads them.
    with av.open(file, "r", name, metadata_errors="replace") as container:
        cover = av.stream.Disposition.attached_pic
        streams = [one for one in container.streams.video if not one.disposition & cover]
        if not streams:
            raise BadImage("it holds no video")
        stream = streams[0]
        _check(stream.frames, (container.duration or 0) / 1e6, stream.height, stream.width)
        yield container, stream


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Yield the frames. An empty packet marks a dropped frame, and would end PyAV's own loop."""
    for packet in container.demux(stream):
        if packet.size:
            yield from packet.decode()
    yield from stream.decode(None)


def _is_gif(file: IO[bytes]) -> bool:
    file.seek(0)
    return container_of(file.read(16)) == "gif"


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    """Return a clip's size as it is shown. If its header gives no count, it has two or more."""
    if _is_gif(file):
        gif: Any = Image.open(file, formats=["GIF"])
        return _check(gif.n_frames, 0, gif.height, gif.width)
    with _opened(file) as (container, stream):
        first = next(_decoded(container, stream), None)
        if first is None:
            raise BadImage("none of its frames can be decoded")
        height, width = _shown(first, stream, NO_QUIRKS).size
        return _check(stream.frames or 2, 0, height, width)


def _is_whole_avi(file: IO[bytes]) -> bool:
    """Check an AVI file by its length, since its count of frames includes dropped ones."""
    length, end = file.seek(0, os.SEEK_END), 0
    while file.seek(end) < length and (head := file.read(8)).startswith(b"RIFF"):
        size = int.from_bytes(head[4:], "little")
        if not size or end + 8 + size > length:
            return False
        end += 8 + size + size % 2
    return end > 0


def _starts(file: IO[bytes]) -> np.ndarray:
    """Return when each packet is shown, without decoding, and refuse a clip that is cut short."""
    is_whole = _is_whole_avi(file)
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
        is_short = not is_whole and seconds * (1 + 3 / max(len(starts), 1)) < 0.95 * stated
        if not shown or (is_short and len(stamps) != stream.frames and len(stamps) > 1):
            raise BadImage("the clip is cut short")
        return starts


def _shown(frame: Any, stream: Any, quirks: Quirks) -> Pixels:
    """Convert a frame to what a player shows: with square pixels, and upright."""
    name, bits = frame.format.name, frame.format.components[0].bits
    target, width = "gray" if name == "gray" else "rgb24", frame.width
    if not quirks.clips_as_stored:
        width = max(1, round(width * (stream.sample_aspect_ratio or 1)))
        _check(1, 0, frame.height, width)
        # A detector's 12 bits often lie in 16, so deep frames get a window as other files do.
        if bits > 8 and name.startswith("gray"):
            target = name
        elif bits == 16 and frame.format.is_rgb:
            target = "rgb48le"
    values = _upright(np.atleast_3d(frame.to_ndarray(format=target, width=width)), frame)
    if values.dtype == np.uint8:
        return Pixels(as_pillow(values), "video")
    return Pixels(values, "video", bits)


def _upright(values: np.ndarray, frame: Any) -> np.ndarray:
    """Turn and mirror a frame's values by its display matrix."""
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


def read_frames(file: IO[bytes], quirks: Quirks) -> Iterator[Pixels]:
    """Yield up to `CLIP_FRAMES` frames, one at a time.

    There may be fewer frames than packets: a packet can hold a field, or a frame that is only
    referred to and never shown.
    """
    if _is_gif(file):
        yield from _gif_frames(file)
        return
    wanted = set(evenly_in_time(_starts(file)))
    with _opened(file) as (container, stream):
        for index, frame in enumerate(_decoded(container, stream)):
            if frame.is_corrupt:
                raise BadImage(f"frame {index + 1} is damaged")
            if index in wanted:
                yield dataclasses.replace(_shown(frame, stream, quirks), frame=index)

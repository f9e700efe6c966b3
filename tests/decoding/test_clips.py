"""Clips are cases of frames."""

import runpy
from fractions import Fraction

import numpy as np
import pytest
import tifffile
from PIL import Image
from scans import write_dicom

import zach_keras as zk
from zach_keras.decoding import pixels, video
from zach_keras.decoding.rule import REVISION, Decoding
from zach_keras.inputs.reading import decode_files

av = pytest.importorskip("av")
CLIP = Decoding((None, 16, 24, 1), revision=REVISION)


def frames(count, seed=0):
    return np.random.RandomState(seed).randint(0, 256, (count, 16, 24)).astype("uint8")


def write_clip(path, stack, codec="png", rotation=0, times=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, height=stack.shape[1], width=stack.shape[2])
        stream.pix_fmt = "gray" if codec in ("png", "ffv1") else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for time, values in zip(times or range(len(stack)), stack, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), "gray")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path):
    return decode_files([path], CLIP).images[0][..., 0]


@pytest.mark.parametrize("count", [5, 300])
def test_the_same_frames_in_any_container(count, tmp_path):
    stack = frames(count)
    first, *rest = map(Image.fromarray, stack)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=40)
    paths = [write_clip(tmp_path / f"a.{suffix}", stack) for suffix in ("mp4", "mov", "avi")]
    paths += [write_clip(tmp_path / "a.mkv", stack, "ffv1"), tmp_path / "a.gif"]
    paths.append(write_dicom(tmp_path / "a.dcm", stack, FrameTime=40))
    expected = stack[np.linspace(0, count - 1, min(count, pixels.CLIP_FRAMES)).astype(int)]
    for path in paths:
        np.testing.assert_array_equal(read(path), expected, err_msg=path.name)
    tifffile.imwrite(tmp_path / "a.tif", stack)  # Pages are not frames in time, so all are kept.
    assert len(read(tmp_path / "a.tif")) == count


def test_frames_are_sampled_evenly_in_time(tmp_path):
    times = [*range(400), *range(400, 800, 2)]
    path = write_clip(tmp_path / "a.mp4", frames(600), times=times)
    sampled = np.array(decode_files([path], CLIP).files[0].sampled)
    assert np.mean(sampled < 400) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_is_honoured(turns, tmp_path):
    stored = np.rot90(upright := frames(3), -turns, (1, 2))
    np.testing.assert_array_equal(
        read(write_clip(tmp_path / "a.mp4", stored, rotation=90 * turns)), upright
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_broken_or_endless_clip_is_listed(name, tmp_path, monkeypatch):
    good, path = (write_clip(tmp_path / n, frames(40), "mpeg4") for n in ("good.mp4", name))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(zk.InputError, match=f"1 of 2 images cannot be used(?s:.*){name}"):
        decode_files([good, path], CLIP)
    monkeypatch.setattr(video, "LONGEST_SECONDS", 1)
    with pytest.raises(zk.InputError, match="longer than the limit"):
        read(good)


def test_from_a_folder_of_clips_to_the_frames_that_mattered_and_a_client(tmp_path):
    for number in range(12):
        stack = frames(4, number) // 2
        stack[2, 4:12] += np.uint8(120 * (number % 2))
        path = write_clip(tmp_path / "data" / ("well", "ill")[number % 2] / f"{number}.mp4", stack)
    model = zk.fit(tmp_path / "data", model="logreg").model
    (shown,), _ = zk.explain(model, path, tmp_path, class_name="ill")
    assert shown.ranking[0][0].endswith("11.mp4, frame 3")
    exported, expected = (
        zk.export_model(model, tmp_path / "m.onnx", "onnx"),
        zk.predict(model, path),
    )
    label, probabilities = runpy.run_path(exported.client)["classify"](path)
    assert label == expected.labels[0] == "ill"
    np.testing.assert_allclose(probabilities, expected.probabilities[0], atol=1e-5)


def encode(path, planes, pixel_format, codec="ffv1", title="", **fields):
    """Store planes without loss. `fields` are set on the encoder."""
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, 25, height=16, width=24, pix_fmt=pixel_format)
        for name, value in fields.items():
            setattr(stream.codec_context, name, value)
        for values in planes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(values, pixel_format)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize(("space", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
def test_colours_follow_bt709_or_bt601(space, red, blue, is_full_range, tmp_path):
    colour = np.array([30, 200, 90])
    luma = colour @ [red, 1 - red - blue, blue]
    signal = np.r_[luma, (colour[2] - luma) / (2 - 2 * blue), (colour[0] - luma) / (2 - 2 * red)]
    scale, black = (1, 0) if is_full_range else (np.array([219, 224, 224]) / 255, 16)
    planes = np.tile(np.rint(signal * scale + [black, 128, 128])[:, None, None], (2, 1, 16, 24))
    tags = {"colorspace": space, "color_range": 1 + is_full_range}
    path = encode(tmp_path / "a.mkv", planes.astype("uint8"), "yuv444p", **tags)
    found = decode_files([path], CLIP.at((None, 16, 24, 3))).images[0]
    assert np.abs(found - colour).max() <= 2


@pytest.mark.parametrize("pixel_format", ["gray12le", "gray16le"])
def test_twelve_bits_of_grey_are_kept(pixel_format, tmp_path):
    stack = frames(3).astype("uint16") * 16
    path = encode(tmp_path / "a.mkv", stack, pixel_format)
    found = decode_files([path], CLIP.replace(window=(0, 4080))).images[0]
    np.testing.assert_array_equal(found[..., 0], frames(3))
    assert decode_files([path], CLIP.replace(revision=3)).files[0].span is None


def test_a_latin_1_title_and_wide_pixels(tmp_path):
    path = encode(tmp_path / "a.avi", frames(3), "gray", title="Echo")
    path.write_bytes(path.read_bytes().replace(b"Echo", "Écho".encode("latin-1")))
    np.testing.assert_array_equal(read(path), frames(3))
    wide = encode(tmp_path / "a.mp4", frames(3), "gray", "libx264", sample_aspect_ratio=Fraction(2))
    assert decode_files([wide], CLIP).files[0][1:3] == (16, 48)
    assert decode_files([wide], CLIP.replace(revision=3)).files[0][1:3] == (16, 24)


def test_packets_that_show_no_frame(tmp_path):
    dropped = write_clip(tmp_path / "a.avi", frames(6), times=[0, 1, 5, 6, 20, 21])
    np.testing.assert_array_equal(read(dropped), frames(6))
    # A recording that starts between two key frames cannot show the frames before the second.
    stack = frames(1) // 2 + frames(12) // 32
    source = encode(tmp_path / "a.mkv", stack, "gray", "libx264", gop_size=6, max_b_frames=0)
    with av.open(str(source)) as whole, av.open(str(tmp_path / "b.mkv"), "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in list(whole.demux(video=0))[2:-1]:
            packet.stream = stream
            cut.mux(packet)
    shown = read(tmp_path / "b.mkv")
    assert 0 < len(shown) < 10 and np.array_equal(shown, read(source)[-len(shown) :])

"""ONNX Runtime Web, which an exported page carries. It is fetched once, and never kept here."""

import functools
import hashlib
import tarfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ..errors import InputError, arg, require
from ..files import PathLike
from ..sources.download import download

VERSION = "1.31.1"
ARCHIVE = f"onnxruntime-web-{VERSION}.tgz"
URL = f"https://registry.npmjs.org/onnxruntime-web/-/{ARCHIVE}"
_ARCHIVE_MD5 = "a9c5ff916e46dd97948c339d58ca88f9"
_SHA256 = {
    "ort.wasm.bundle.min.mjs": "51bd7168175767324ab0acfcfc4ca94a096a3826e3ebac9ccc4f195eb865f8dd",
    "ort-wasm-simd-threaded.wasm": (
        "4b884c203b0fa48d057be3332c65513ff85aa3c5bddd6946acc0fab7ecda001d"
    ),
}
"""The two files that a page needs. They are checked wherever they come from."""


class Runtime(NamedTuple):
    script: bytes
    binary: bytes
    licence: str


def web_runtime(source: PathLike | None = None) -> Runtime:
    """Load the runtime from npm's archive or its unpacked folder, or else download it."""
    path = _downloaded() if source is None else Path(source).expanduser().absolute()
    files = _files_in(path / ARCHIVE if (path / ARCHIVE).is_file() else path)
    for name, expected in _SHA256.items():
        if hashlib.sha256(files.get(name, b"")).hexdigest() != expected:
            fix = "Delete it" if source is None else f"Give {arg('runtime')} the file {URL}"
            raise InputError(f"{path} does not hold {name} of onnxruntime-web {VERSION}. {fix}.")
    # npm's archive has no licence file. The same project's Python package has it, and the
    # notices of the libraries that are compiled into the runtime.
    package = Path(str(require("onnxruntime", "export").__file__)).parent
    texts = [(package / name).read_text("utf-8") for name in ("LICENSE", "ThirdPartyNotices.txt")]
    script, binary = (files[name] for name in _SHA256)
    return Runtime(script, binary, "\n\n".join(texts))


def _downloaded() -> Path:
    path = platformdirs.user_cache_path("zach-keras") / ARCHIVE
    try:
        return path if path.exists() else download(URL, path, _ARCHIVE_MD5)
    except InputError as error:
        raise InputError(f"{error} Or give its path as {arg('runtime')}.") from error


def _files_in(path: Path) -> dict[str, bytes]:
    """Read those of the wanted files that an archive or a folder holds."""
    if not path.is_file():
        places = ("", "dist", "package/dist", "node_modules/onnxruntime-web/dist")
        found = (path / place / name for place in places for name in _SHA256)
        return {file.name: file.read_bytes() for file in found if file.is_file()}
    try:
        return _unpacked(path, path.stat().st_mtime_ns)
    except (tarfile.TarError, EOFError, OSError):
        return {}


@functools.lru_cache(maxsize=1)
def _unpacked(path: Path, modified: int) -> dict[str, bytes]:
    wanted, files = {f"package/dist/{name}": name for name in _SHA256}, {}
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            if member.name in wanted and (file := archive.extractfile(member)):
                files[wanted[member.name]] = file.read()
    return files

import numpy as np
from helpers import striped, write_folder
from PIL import Image

from benchmarks.measures.commands import write_mosaics


def test_mosaics_multiply_each_class_and_keep_its_look(tmp_path):
    write_mosaics(write_folder(tmp_path / "data", *striped(4, 16)), tmp_path / "more", 3)
    for label in range(3):
        files = list(tmp_path.glob(f"more/train/{label}/*.jpg"))
        assert len(files) == 12
        assert {np.asarray(Image.open(file)).mean((0, 1)).argmax() for file in files} == {label}

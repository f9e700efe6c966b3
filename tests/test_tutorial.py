"""The tutorial's commands, on generated images and with a short recipe."""

import json
import re
import shlex
import subprocess

import numpy as np
import pandas as pd
from helpers import ROOT, run, start, write_folder
from PIL import Image

import zach_keras as zk

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
STEPS = re.findall(r"```console\n\$ (.*?)\n(.*?)```", TUTORIAL, re.DOTALL)
CLASSES = ["basophil", "eosinophil", "erythroblast", "monocyte"]


def cells(each, seed):
    """Noisy images whose class is the brightest of red, green, blue and none."""
    labels = np.repeat(np.arange(4), each)
    noise = np.random.RandomState(seed).randint(0, 160, (len(labels), 12, 12, 3))
    return (noise + 30 * np.eye(4)[labels, None, None, :3]).astype("uint8"), labels


def without_numbers(text):
    return " ".join(re.sub(r"-?\d+([.,]\d+)*", "0", text).split())


def assert_shown(shown, printed):
    """Each line must be printed, in its order. Any number will do, and `...` is any text."""
    pieces = re.split(r"\n|\.\.\.", shown)
    pattern = ".*".join(re.escape(without_numbers(piece)) for piece in pieces)
    assert re.search(pattern, without_numbers(printed)), f"{shown}\nis not in\n{printed}"


def label_as_the_page_would():
    offered = pd.read_csv("review/next.csv")
    offered["label"] = [CLASSES[int(path[-7:-4]) // 3] for path in offered.path]
    pd.concat([pd.read_csv("run/manifest.csv"), offered]).to_csv("manifest.csv", index=False)


def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(zk.RECIPES, "tuned", zk.RECIPES["tuned"].replace(epochs=2))
    images, labels = cells(15, seed=0)
    write_folder("cells", images, np.take(CLASSES, labels), ".jpg")
    write_folder(".", cells(3, seed=1)[0], ["more"] * 12, ".jpg")
    (tmp_path / "new").mkdir()
    Image.fromarray(cells(1, seed=2)[0][0]).save("new/a.jpg")
    assert len(STEPS) == 10
    for command, shown in STEPS:
        _, name, *arguments = shlex.split(command)
        if name == "serve":
            server = start("-m", "zach_cli", name, *arguments, "--port", 0)
            printed = server.stdout.readline()
        elif command.startswith("curl"):
            try:
                address = f"{printed.split()[-1]}predict"
                printed = subprocess.check_output(
                    ["curl", "-s", "--noproxy", "*", address, *arguments], text=True
                )
            finally:
                server.kill()
            label = json.loads(printed)["predictions"][0]["label"]
            assert label == zk.predict("run", "new").labels[0]
        else:
            assert run(name, *arguments) == 0
            out, err = capfd.readouterr()
            printed = err + out
        assert_shown(shown, printed)
        if name == "review":
            label_as_the_page_would()

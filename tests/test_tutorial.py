"""The tutorial's commands, on generated images and with a short recipe."""

import json
import re
import shlex
import subprocess

from helpers import ROOT, run, start, striped, write_folder
from PIL import Image

import zach_keras as zk

STEPS = re.findall(r"```console\n\$ (.*)\n(.*)", (ROOT / "docs/tutorial.md").read_text())


def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(zk.RECIPES, "tuned", zk.RECIPES["tuned"].replace(epochs=2))
    write_folder("cells", *(data := striped(10)))
    (tmp_path / "new").mkdir()
    Image.fromarray(data[0][0]).save("new/a.jpg")
    assert len(STEPS) == 7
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
            assert (
                json.loads(printed)["predictions"][0]["label"] == zk.predict("run", "new").labels[0]
            )
        else:
            assert run(name, *arguments) == 0
            printed = capfd.readouterr().out
        assert re.match(r"[^\d:]*", shown)[0] in printed

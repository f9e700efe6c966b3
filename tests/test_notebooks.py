import re

import pytest
from helpers import ENVIRONMENT, ROOT

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")


def printed(notebook):
    return str([cell.outputs for cell in notebook.cells if cell.cell_type == "code"])


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebook_runs_offline_and_learns(path, stripes_npz, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    notebook = nbformat.read(path, 4)
    assert "Balanced accuracy" in printed(notebook), "It is stored with its outputs."
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    data = photos if "your-images" in path.name else stripes_npz
    parameters.source += f"\nDATA, SHOTS, EPOCHS, RESIZE, MODEL = {str(data)!r}, 5, 4, 32, 'logreg'"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    text = re.sub(r"<[^>]*>|\\n", " ", printed(notebook))
    assert float(re.findall(r"Balanced accuracy +(\d\.\d+)", text)[-1]) > 0.5
    assert "retracing" not in text

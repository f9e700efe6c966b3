import pytest
from helpers import ENVIRONMENT, ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebook_runs_offline(path, stripes_npz, photos, tmp_path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    notebook = nbformat.read(path, 4)
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    data = photos if "your-images" in path.name else stripes_npz
    parameters.source += f"\nDATA, SHOTS, EPOCHS, RESIZE = {str(data)!r}, 5, 1, 32"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert any(".fit(" in cell.source and "loss" in str(cell.outputs) for cell in code)
    assert code[-1].outputs
    assert "retracing" not in str([cell.outputs for cell in code])

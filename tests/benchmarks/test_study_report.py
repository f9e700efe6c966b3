import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import read_csv

import zach_keras as zk
from benchmarks import ablation, regime, report, scratch
from benchmarks.grids.studies import STUDIES
from benchmarks.runs.execute import execute
from benchmarks.runs.folder import RunFolder
from benchmarks.runs.grid import Grid
from benchmarks.runs.groups import group_results
from benchmarks.summaries.comparison import Comparison
from benchmarks.summaries.ranks import paired_t_test, rank_models
from zach_keras.evaluation.metrics import score
from zach_keras.files import digest

pytestmark = pytest.mark.renders


def test_ranks_match_the_worked_example_of_demsar():
    """The ranks of Table 6 in Demsar (JMLR 7, 2006): four variants of C4.5 on 14 data sets."""
    ranks = [
        *([4, 3, 2, 1], [1, 2, 3, 4], [4, 1, 2, 3], [4, 1, 3, 2], [4, 2, 3, 1]),
        *([1, 2.5, 4, 2.5], [3, 2, 4, 1], [2.5, 2.5, 4, 1], [4, 3, 2, 1], [2.5, 2.5, 2.5, 2.5]),
        *([4, 2.5, 1, 2.5], [3, 2, 4, 1], [4, 1, 2, 3], [3, 1, 4, 2]),
    ]
    ranking = rank_models(-pd.DataFrame(ranks, columns=list("abcd")))
    published = {"a": 3.143, "b": 2.0, "c": 2.893, "d": 1.964}
    assert ranking.mean_ranks.to_dict() == pytest.approx(published, abs=5e-4)
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)
    ties = 1 - (6 + 6 + 60 + 6) / (14 * 4 * 15)  # SciPy corrects for them, and Demsar does not.
    assert ranking.statistic * ties == pytest.approx(9.28, abs=0.005)
    assert 0.05 < ranking.pairwise.loc["a", "d"] < 0.10


def test_paired_t_test_from_its_equation():
    first, second = np.array([0.6, 0.7, 0.65, 0.72]), np.array([0.5, 0.61, 0.6, 0.6])
    change = first - second
    p = 2 * scipy.stats.t.sf(change.mean() / (change.std(ddof=1) / 2), 3)
    assert paired_t_test(first, second, 11) == pytest.approx(11 * p)


@pytest.fixture(scope="module")
def folder(stripes_npz, tmp_path_factory):
    """One real run, copied into a grid with made-up predictions. `transmil` lacks a run."""
    folder, grid = RunFolder.create(tmp_path_factory.mktemp("grid")), Grid([3], [5])
    execute(grid.runs(grid.check_data(str(stripes_npz)), "logreg", zk.RECIPES["paper"])[0], folder)
    (real,), random = folder.results(), np.random.RandomState(0)
    labels = real.predictions()[0]
    models = [("zach-vit", {}), ("abmil", {}), ("minimal-vit", {}), ("transmil", {})]
    for dataset in ("blood", "<i>path"):
        for skill, (model, options) in enumerate([*models, ("zach-vit", {"pooling": "max"})]):
            for seed in (3, 5)[: 2 - (model == "transmil" and dataset == "blood")]:
                settings = {
                    **real["settings"],
                    "model": model,
                    "options": options,
                    "data_checksum": dataset,
                }
                path = folder.path / f"runs/{dataset[-4:]}/{model}/{digest(settings)}/seed-{seed}"
                shutil.copytree(real.path, path)
                raw = random.rand(len(labels), 3) + np.eye(3)[labels] / (1 + skill)
                raw /= raw.sum(axis=1, keepdims=True)
                np.savez(path / "predictions.npz", test_labels=labels, test_probabilities=raw)
                changes = {"dataset": dataset, "model": model, "seed": seed, "settings": settings}
                changes |= {
                    "settings_id": digest(settings),
                    "scores": {**real["scores"], "test": score(labels, raw)},
                }
                (path / "run.json").write_text(json.dumps({**real.record, **changes}))
    shutil.rmtree(real.path)
    return folder


def test_a_partial_grid_gives_an_honest_report(folder, tmp_path):
    assert report.main([str(folder.path), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<i>" not in page and "means over data sets: transmil" in page
    ranks = read_csv(tmp_path / "tables/ranks-of-all-models-at-5-shots.csv")
    assert [row["Model"] for row in ranks] == ["zach-vit", "abmil", "minimal-vit"]
    (row,) = (
        r for r in read_csv(tmp_path / "tables/blood-test-split.csv") if r["Model"] == "abmil"
    )
    scores = [
        r.score() for r in folder.results() if (r["dataset"], r["model"]) == ("blood", "abmil")
    ]
    assert row["Macro-F1"] == f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}"
    pooling = read_csv(tmp_path / "tables/table-5-pooling-blood-test-split.csv")
    assert [row["Seeds"] for row in pooling] == ["2", "not run", "2", "not run"]
    for name in ("regime-spectrum", "latency-against-score", "critical-difference-for-all-models"):
        assert len(list(tmp_path.glob(f"figures/{name}-at-5-shots.p*"))) == 2
    assert r"$\pm$" in (tmp_path / "tables/blood-test-split.tex").read_text()


@pytest.mark.slow
def test_the_regime_table_sets_the_lead_beside_the_probe(stripes_npz, tmp_path):
    grid, folder = Grid([3], [5]), RunFolder.create(tmp_path)
    data, brief = grid.check_data(str(stripes_npz)), zk.RECIPES["paper"].replace(epochs=1)
    for model, options in {"zach-vit": {"resize": 32}, "abmil": {}}.items():
        execute(grid.runs(data, model, brief, options)[0], folder)
    assert regime.main([str(tmp_path), "--epochs", "1"]) == 0
    scores = {result["model"]: result.score() for result in folder.results()}
    ((_, lost, lead),) = (row.values() for row in read_csv(tmp_path / "regime.csv"))
    assert float(lead) == pytest.approx(scores["zach-vit"] - scores["abmil"], abs=1e-3)
    assert " to " in lost and (tmp_path / "regime.png").exists()


def test_variants_that_are_one_run_are_listed_once(capfd):
    assert ablation.main(["--dataset", "x.npz", "--seeds", "3", "--dry-run"]) == 0
    listed = capfd.readouterr().out
    assert listed.endswith(f"\n{12 + 4 + 2} runs\n")
    assert listed.startswith("x zach-vit paper 50 shots seed 3\n"), "The recipe is the paper's."
    assert len(STUDIES["3"].variants) == 12


@pytest.mark.slow
def test_the_scratch_benchmark_and_its_report(stripes_npz, tmp_path, capfd):
    flags = [
        "--dataset",
        str(stripes_npz),
        "--out",
        str(tmp_path),
        "--epochs",
        "2",
        "--batch-size",
        "18",
    ]
    assert scratch.main([*flags, "--model", "mdmlp-no-overlap", "--option", "depth=1"]) == 0
    assert "Multiply-accumulates" in capfd.readouterr().out
    (result,) = RunFolder(tmp_path).results()
    assert "val_accuracy" in read_csv(result.path / "history.csv")[0]
    assert report.main([str(tmp_path)]) == 0
    assert float(read_csv(tmp_path / "tables/stripes.csv")[0]["Images/s"]) > 0


def test_a_data_sets_task_does_not_make_two_models_of_one(folder, tmp_path):
    shutil.copytree(folder.path, tmp_path / "grid")
    for path in tmp_path.glob("grid/runs/blood/**/run.json"):
        record = json.loads(path.read_text())
        record["settings"]["task"] = record["task"] = "ordinal"
        path.write_text(json.dumps(record))
    groups = group_results(RunFolder(tmp_path / "grid").results())
    complete = {"zach-vit", "zach-vit pooling=max", "abmil", "minimal-vit"}
    assert set(Comparison.of(groups).models) == {*complete, "transmil"}

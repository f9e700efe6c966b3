"""Nothing that is tested was learned from, or the report opens by saying so."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, striped
from image_builders import fill, said, table, texture, write
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import zach_keras as zk
from zach_keras.data.copies.search import Copies, _components
from zach_keras.data.signature import Signature
from zach_keras.evaluation.protocols import make_protocol
from zach_keras.learners.distilled import Distilled
from zach_keras.learners.linear import LinearProbe
from zach_keras.workflows.pool import Pool

TURNS = {
    "mirrored": np.fliplr,
    "quarter-turned": np.rot90,
    "mirrored and brightened": lambda image: np.flipud(image) // 2 + 70,
    "rotated": lambda image: np.asarray(Image.fromarray(image).rotate(23, Image.BICUBIC)),
    "rotated and shifted": lambda image: np.asarray(
        Image.fromarray(image).rotate(-12, Image.BICUBIC, translate=(2, -1))
    ),
}


def twins(originals, copies):
    splits = {
        name: zk.Split(np.array(images), np.zeros(len(images), int))
        for name, images in (("train", originals), ("test", copies))
    }
    return sorted([row for _, row in members] for members in Copies.find(splits).groups())


@pytest.mark.parametrize("turn", TURNS)
def test_turned_copies_are_found_and_other_images_are_not(turn):
    images = [texture(n, 64) for n in range(30)]
    assert twins(images[:20], [TURNS[turn](x) for x in images[10:]]) == [
        [n + 10, n] for n in range(10)
    ]


def test_mirrors_of_the_smallest_images_are_found():
    images = striped(2)[0]
    assert twins(images, np.rot90(images[:2], axes=(1, 2))[:, ::-1]) == [[0, 0], [1, 1]]


@pytest.mark.parametrize("change", [lambda v: v, lambda v: v[::-1, :, ::-1], lambda v: 0.8 * v + 9])
def test_volumes_that_differ_by_noise_are_copies(change, random):
    volumes = gaussian_filter(random.randn(12, 16, 16, 16), 1.5, axes=(1, 2, 3))
    volumes = 128 + 25 * volumes / volumes.std()
    noisy = [change(volume) + 1.5 * random.randn(*volume.shape) for volume in volumes[4:]]
    as_bytes = (np.array(some, "uint8")[..., None] for some in (volumes[:8], noisy))
    assert twins(*as_bytes) == [[n + 4, n] for n in range(4)]


def test_volumes_that_share_only_their_outline_are_no_copies(random):
    volumes = random.randint(40, 60, (12, 16, 16, 16, 1), "uint8")
    volumes[::2, 4:12, 4:12, 4:12] += 150
    assert twins(volumes[:6], volumes[6:]) == []


@pytest.mark.parametrize("folds", [None, 3])
def test_the_images_of_one_row_stay_on_one_side(folds, tmp_path):
    path = table(tmp_path, "L,R,label", lambda n: f"{n}.png,{(n + 12) % 24}.png,{n % 2}", 24)
    path.write_text("\n".join(path.read_text().splitlines()[:13]))
    protocol = make_protocol(zk.load_dataset(path, path_column="L,R"), 0, folds, 0.3)
    for fold in protocol.folds:
        trained, tested = (
            {int(name[:-4]) % 12 for name in paths}
            for paths in (fold.train.paths, protocol.tested.paths[fold.rows])
        )
        assert not trained & tested
    assert "patients are unknown" in said(protocol)


@pytest.mark.parametrize(
    ("id", "name", "column"),
    [
        ("100{}", "100{}_b.png", None),
        ("100{}", "IMG00100{}.png", None),
        ("{}", "patient_0{}/x.png", None),
        ("P-{}", "scan_p_{}.png", None),
        ("P{}", "x{}.png", "NHS_no"),
        ("P{}", "x{}.png", "patient_id"),
    ],
)
def test_unlabelled_images_of_held_out_patients_are_left_out(id, name, column, tmp_path):
    path = table(tmp_path, "path,label,NHS_no", lambda n: f"{n}.png,{n % 2},{id.format(n)}")
    data = zk.load_dataset(path, group_by="NHS_no")
    source = files = [write(tmp_path / "pool", name.format(n)) for n in range(8)]
    if column:
        source = pd.DataFrame({"path": files, column: [id.format(n) for n in range(8)]})
    pool = Pool.read(source, Signature.for_data(data.train, data.target))
    kept = pool.without_tested(data.train.take([2, 5])).split.names()
    assert kept == [str(file) for n, file in enumerate(files) if n not in (2, 5)]


@pytest.fixture
def pools(monkeypatch):
    """For each fit, the patients of its labelled and of its unlabelled images."""
    seen = []

    def fit(learner, split, signature, tracking):
        pool = learner.pool
        folders = {path.split("/")[-2] for path in (pool.names() if pool else ())}
        seen.append((set(split.groups), folders))
        return LinearProbe(model="logreg").fit(split, signature)

    monkeypatch.setattr(Distilled, "fit", fit)
    return seen


def test_no_fit_learns_from_the_unlabelled_images_of_the_site_that_it_leaves_out(pools, tmp_path):
    rows = [(f"{'AB'[n % 2]}/{n}.png", str(n // 2 % 2) * (n < 12), f"p{n}") for n in range(16)]
    for number, (path, _, _) in enumerate(rows):
        write(tmp_path, path, texture(number, 16))
    frame = pd.DataFrame(rows, columns=["path", "label", "patient"])
    frame.assign(place=frame.path.str[0]).to_csv(tmp_path / "t.csv", index=False)
    zk.train(tmp_path / "t.csv", tmp_path / "run", site="place", unlabelled=True)
    assert [unlabelled for _, unlabelled in pools] == [{"B"}, {"A"}, {"A", "B"}]


@pytest.mark.parametrize("splits", ["train val test", "train test"])
def test_no_unlabelled_image_is_of_a_patient_who_sets_the_threshold(splits, pools, tmp_path):
    patients = {side: [f"p{n}{k}" for k in range(6)] for n, side in enumerate(splits.split(), 1)}
    folders = [f"{s}/{k % 2}/{p}" for s, some in patients.items() for k, p in enumerate(some)]
    data = fill(tmp_path / "data", " ".join(folders), 1)
    pool = fill(tmp_path / "pool", "p10 p20 p30 p99", 1)
    zk.train(data, tmp_path / "run", unlabelled=pool, sensitivity=0.5, positive_class="1")
    final, *inner = (unlabelled for _, unlabelled in pools)
    assert final == ({"p10", "p99"} if "val" in splits else {"p10", "p30", "p99"})
    assert inner == ([] if "val" in splits else [{"p30", "p99"}] * 3)


def test_a_validation_split_that_is_all_the_unlabelled_images_calibrates_nothing(pools, tmp_path):
    sides = [
        f"{s}/{k % 2}/p{n}{k}" for n, s in enumerate(["train", "val", "test"]) for k in range(4)
    ]
    data = fill(tmp_path / "data", " ".join(sides), 1)
    run = zk.train(data, tmp_path / "run", unlabelled=data / "val")
    assert len(pools[0][1]) == 4 and "not calibrated" in " ".join(run.assessment.rule)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A run, and a model that was calibrated in a folder whose name must not travel."""
    root = tmp_path_factory.mktemp("clinic")
    home, ward = fill(root / "home", "a/P4471 a/P2 b/P3 b/P4", 3), fill(root / "Ward7", "a b", 4)
    run = zk.train(home, root / "run", model=TINY, epochs=1)
    zk.calibrate(run.out, ward, 0.5, positive_class="b").save(root / "local.keras")
    return root


def test_evaluate_knows_the_images_that_calibrated_the_model(clinic):
    opening = zk.evaluate(clinic / "local.keras", clinic / "Ward7").summary()[2]
    assert "8 of these 8 images, or copies of them, were used to calibrate" in opening
    assert "patients were not known" in opening


@pytest.mark.parametrize(("option", "words"), [("teacher", "teacher"), ("init", "earlier model")])
def test_train_and_evaluate_know_what_an_ancestor_learned_from(option, words, clinic, tmp_path):
    shown = {"teacher": {"model": TINY, "image_size": 16}, "init": {}}[option]
    data = pd.DataFrame({"path": [*clinic.glob("Ward7/*/*"), *clinic.glob("home/*/*/*")]})
    data["label"] = [path.parts[len(clinic.parts) + 1] for path in data.path]
    data["split"] = ["train"] * 8 + ["test"] * 12
    run = zk.train(data, tmp_path, epochs=1, **{option: clinic / "run"}, **shown)
    expected = f"6 of these 12 images, or copies of them, were used in training the {words}"
    assert expected in run.assessment.summary()[2]
    assert expected in zk.evaluate(run.model, data).summary()[2]
    assert "2 patients here had the same id" in said(zk.evaluate(run.out, clinic / "home"))


def test_a_model_and_its_shareable_page_hold_no_path_and_no_patient(clinic, tmp_path):
    zk.evaluate(clinic / "local.keras", clinic / "home").write_report(tmp_path / "p.html", True)
    config = zipfile.ZipFile(clinic / "local.keras").read("config.json").decode()
    for text in (config, (tmp_path / "p.html").read_text()):
        assert not any(word in text for word in ("Ward7", "P4471", clinic.name))


def test_the_folder_in_an_old_calibrated_model_is_not_repeated():
    rule = {"chosen_on": "40 images of the val split of Ward7", "calibrate": True}
    names = zk.ClassNames(["a", "b"], details={"format_version": 2, "rule": rule})
    assert (
        "calibrated on 40 images, and"
        in Signature.read(names.stored(), (8, 8, 3)).rule_in_words()[1]
    )


def test_groups_of_linked_rows_are_scipys(random):
    pairs = random.randint(300, size=(250, 2))
    graph = coo_array((np.ones(len(pairs)), pairs.T), (300, 300))
    np.testing.assert_array_equal(_components(300, pairs=pairs), connected_components(graph)[1])

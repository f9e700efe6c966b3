"""No mirror, change, standardising or trimming erases what the labels depend on."""

import numpy as np
import pytest
from helpers import plan_for
from scipy.ndimage import gaussian_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

import zach_keras as zk
from zach_keras.layers import TrimFrame
from zach_keras.tasks.multilabel import Multilabel
from zach_keras.tasks.task import Classes
from zach_keras.training.measurements import measure, mirrored
from zach_keras.training.plan import make_plan
from zach_keras.training.separation import LinearTest, contrasts_of

TUNED, SIDE = zk.RECIPES["tuned"], 32
LABELS = np.arange(100) % 2
DOWN, ACROSS = np.indices((SIDE, SIDE))[..., None]


def tissue(count=100, channels=1):
    random = np.random.RandomState(0)
    noise = gaussian_filter(random.randn(count, SIDE, SIDE, channels), 1, axes=(1, 2))
    return 20 * noise / noise.std() + random.normal(120, 12, (count, 1, 1, 1))


def changed(change, labels=LABELS, channels=1):
    random = np.random.RandomState(1)
    pairs = zip(tissue(len(labels), channels), labels, strict=True)
    return np.clip([change(*pair, random) for pair in pairs], 0, 255).astype("uint8")


def spot(down, across):
    return 90 * (np.hypot(DOWN - down, ACROSS - across) <= 2)


def collimated(image, label, random):
    left, right = random.randint(3, 7, 2)
    return image * ((left <= ACROSS) & (SIDE - right > ACROSS)) if label else image


def sided(image, label, random):
    return image + spot(random.uniform(3, 28), random.uniform(3, 12) + 16 * label)


def test_the_separation_agrees_with_scikit_learn(random):
    labels = np.arange(400) % 2
    values = random.randn(400, 6) @ random.randn(6, 6) + labels[:, None] * random.randn(6) / 2
    scores = cross_val_predict(
        LinearDiscriminantAnalysis(), values, labels, cv=20, method="decision_function"
    )
    second, first = scores[labels == 0], scores[labels == 1]
    expected = (first.mean() - second.mean()) / np.sqrt((first.var() + second.var()) / 2)
    test = LinearTest(contrasts_of(Classes(labels, ("a", "b"))), np.arange(400))
    assert test.separation(values)[0] == pytest.approx(expected, rel=0.15)


def test_what_only_tells_patients_apart_is_no_cue(random):
    patients = np.arange(200) // 20
    values = random.randn(10, 12)[patients] + 0.1 * random.randn(200, 12)
    contrasts = contrasts_of(Classes(patients % 2, ("a", "b")))
    by_image, by_patient = LinearTest(contrasts, np.arange(200)), LinearTest(contrasts, patients)
    assert by_image.separation(values) > by_image.least
    assert by_patient.separation(values) < by_patient.least


@pytest.mark.parametrize("view", [1, 2, 4, 5])
def test_a_mirrored_map_is_the_map_of_the_mirror_image(view):
    images = tissue(3, channels=3)
    views = np.asarray(zk.layers.Views([view])(images.astype("float32")))
    expected = measure(views).maps
    for name, cells in measure(images).maps.items():
        np.testing.assert_allclose(mirrored(cells, view), expected[name], atol=2e-3, err_msg=name)


def test_nothing_is_spared_without_a_cue():
    plan = plan_for(TUNED, changed(lambda image, *_: image), LABELS)
    assert (plan.symmetry, plan.spared, plan.notes) == ("all", {}, ())
    assert plan.standardises and plan.trims_frames and len(plan.site.kinds()) == 6


@pytest.mark.parametrize(
    "cue, change",
    [
        ("brightness", lambda image, label, _: image + 28 * label),
        ("brightness", lambda image, label, random: image + label * random.choice([-60, 60])),
        ("background", lambda image, label, _: 255 * (image / 255) ** (1 + 0.7 * label)),
        ("contrast", lambda image, label, _: image + label * (image - image.mean()) / 2),
        ("colour", lambda image, label, _: image + label * np.array([5, 0, -5])),
        ("sharpness", lambda image, label, _: gaussian_filter(image, 0.8 * label, axes=(0, 1))),
        ("sharpness", lambda image, label, random: image + 5 * label * random.randn(*image.shape)),
    ],
)
def test_a_tone_or_a_texture_that_gives_the_class_is_not_standardised(cue, change):
    plan = plan_for(TUNED, changed(change, channels=3), LABELS)
    assert cue in plan.summary()["spared"] and not plan.standardises
    assert ("blur" if cue == "sharpness" else "stain") not in plan.site.kinds()
    assert plan.symmetry == "all" and plan.notes[0].code == "cues_spared"


def test_the_seams_of_blocks_are_not_moved():
    def blocky(image, label, random):
        """Both classes have blocks, but only one has them on a grid, as JPEG does."""
        blocks = np.kron(random.normal(0, 10, (8, 8)), np.ones((4, 4)))[..., None]
        return image + np.roll(blocks, 0 if label else tuple(random.randint(1, 4, 2)), (0, 1))

    plan = plan_for(TUNED, changed(blocky), LABELS)
    moves = plan.augmentation
    assert "blocks" in plan.spared and moves.shift == moves.rotation == moves.zoom == 0


def test_a_step_stays_where_the_class_shows_without_its_cue():
    def brighter_with_a_lesion(image, label, _):
        return image + label * (28 + spot(15.5, 15.5))

    assert plan_for(TUNED, changed(brighter_with_a_lesion), LABELS).standardises


def test_the_side_of_a_small_mark_is_not_mirrored_away():
    plan = plan_for(TUNED, changed(sided), LABELS)
    assert plan.symmetry == "vertical" and plan.augmentation.shift and plan.standardises


def test_opposite_corners_outlast_one_mirror_and_not_two():
    def cornered(image, label, random):
        return image + spot(*random.uniform(3, 12, 2) + 16 * label)

    assert plan_for(TUNED, changed(cornered), LABELS).symmetry not in ("flips", "all")


def test_one_rare_class_among_several_keeps_its_margins():
    labels = np.r_[np.arange(120) % 4, [4] * 10]
    plan = plan_for(TUNED, changed(collimated, labels == 4), labels)
    assert not plan.trims_frames and "frame" not in plan.site.kinds()
    assert "4" in plan.spared["frames"][1]


def test_one_finding_among_several_keeps_its_side(random):
    findings = np.c_[random.rand(100) < 0.5, LABELS].astype(int)
    findings[:10, 1] = -1
    plan = make_plan(TUNED, changed(sided), findings, Multilabel(("other", "right")))
    assert plan.symmetry == "vertical" and plan.spared["orientation"][0] == "right"


def test_the_network_trains_on_what_trimming_leaves():
    images = changed(collimated, np.arange(100) < 10)
    setup = zk.prepare(zk.compact_cnn(images.shape[1:], 2, stem_units=[4]), (images, LABELS))
    assert setup.plan.trims_frames
    expected = np.clip(TrimFrame()(images.astype("float32")), 0, 255)
    np.testing.assert_allclose(setup.batches.images[:], expected, atol=0.51)
    assert np.abs(expected - images)[:10].mean() > 10

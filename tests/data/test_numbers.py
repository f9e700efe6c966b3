"""Typed numbers, units and categories, as covariates and as labels."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import write_folder

import zach_keras as zk
from zach_keras.data.covariates import Covariate, coded, covariate_notes
from zach_keras.units import factor, split_header

NAN = float("nan")
COUNTS = list(range(600, 4000, 85))
SIZES = list(range(10, 50))


def stored(name, cells, **answers):
    """A covariate as a model file gives it back."""
    fitted = Covariate.fit(name, cells, answers)
    return Covariate.from_dict(json.loads(json.dumps(fitted.as_dict())))


def codes(covariate, cells, header=None):
    (values,) = coded([covariate], {header or covariate.name: cells}).values()
    return values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{n:,}" for n in COUNTS], COUNTS),
        (["1 200", "1\u202f300", "1'400", "1\u2019500,5"], [1200, 1300, 1400, 1500.5]),
        (["1,50,000", "2,500"], [150_000, 2500]),
        (["12,5", "12.25", "1,250.5"], [12.5, 12.25, 1250.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["980,5", "1.200", "1.350", "2.400"], [980.5, 1200, 1350, 2400]),
        ([150, 160, 170, 152.375, 148.125, 160.625], [150, 160, 170, 152.375, 148.125, 160.625]),
        (["\u22122", "\u20133", "+4", "1\u00b75", "1E-3", "NA"], [-2, -3, 4, 1.5, 0.001, NAN]),
        ([f"{n} mm" if n < 35 else f"{n / 10} cm" for n in SIZES], SIZES),
        (["<10 ng/mL", *(f"{n} ng/ml" for n in SIZES[1:-1]), "≥49 µg/L"], SIZES),
        (["22.5 kg/m2", "30 kg/m²", "25 KG/M^2"], [22.5, 30, 25]),
        (["2 years", "3 y", "4yo", "18 months", "006M", "057Y"], [2, 3, 4, 1.5, 0.5, 57]),
        ([*(f"{n} HU" for n in SIZES), "10-20", "pending"], [*SIZES, NAN, NAN]),
        (["55%", "60 %", 62.5], [55, 60, 62.5]),
        ([-1, 0, 1, 2, 3] * 4, [-1, 0, 1, 2, 3] * 4),
        (range(20, 100), range(20, 100)),
    ],
)
def test_a_column_settles_its_numbers(cells, expected):
    np.testing.assert_allclose(codes(stored("x", cells), cells), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "cause", "answers", "last"),
    [
        (["1,250", "2,500"], "1.25 or 1250", {"decimal": "point"}, 2500),
        (["1,250", "2,500"], "decimal='comma'", {"decimal": "comma"}, 2.5),
        ([f"{n:,}".replace(",", ".") for n in COUNTS], "not clear", {"decimal": "comma"}, 3915),
        ([*SIZES, -9999], "x=-9999", {"missing_code": ["x=-9999"]}, NAN),
        ([*SIZES, "999.0"], "x=none", {"missing_code": ["x=none"]}, 999),
        ([*SIZES, 999, 9999], "9999 stands out", {"missing_code": ["999", "X=9999"]}, NAN),
        ([*COUNTS, *[999] * 6], "999 stands out", {"missing_code": ["x=999"]}, NAN),
        ([*SIZES, -1], "-1 stands out", {"missing_code": ["x=-1"]}, NAN),
    ],
)
def test_a_doubt_is_a_question_with_an_answer(cells, cause, answers, last):
    with pytest.raises(zk.InputError, match=cause):
        stored("x", cells)
    np.testing.assert_equal(codes(stored("x", cells, **answers), cells)[-1], last)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([*SIZES, "8 months"], "unit of the others in the header"),
        (["5 mmol/L", "6 mmol/L", "90 mg/dL"], "cannot be converted to mmol/L"),
        (["55%", "60%", "0.62"], "has none"),
    ],
)
def test_units_that_do_not_fit_together_are_refused(cells, cause):
    with pytest.raises(zk.InputError, match=cause):
        stored("x", cells)


@pytest.mark.parametrize(
    ("name", "training", "header", "cell", "expected"),
    [
        ("x", COUNTS, None, "1,500", 1500),
        ("x", ["0,5", "3000,5"], None, "1,500", 1.5),
        ("x", ["0.5", "3000.5"], None, "1,500", 1500),
        ("x", ["0,5", "30,5"], None, 1.125, 1.125),
        ("x", ["0,5", "3000,5"], None, 1.125, "not clear"),
        ("x", [0, 1, 2000], None, "1,500", "not clear"),
        ("x", ["200,5", "3000,5"], None, "1,500", "not clear"),
        ("x", ["10 mm", "40 mm"], None, "3 cm", 30),
        ("x", ["10 mm", "40 mm"], None, "30", 30),
        ("x", ["10 mm", "40 mm"], None, "3 kg", "cannot be converted"),
        ("x", SIZES, None, "3 cm", "stated no unit"),
        ("x", SIZES, None, "30 y", 30),
        ("x", SIZES, None, -9999, NAN),
        ("Size (mm)", SIZES, None, "3 cm", 30),
        ("Size (mm)", SIZES, "size_cm", "3", 30),
        ("age_years", [*SIZES, "6 months"], None, "18 mo", 1.5),
        ("x", [0.2, 0.9], None, "55%", 0.55),
        ("x", ["20%", "90%"], None, 0.55, "could be a fraction"),
    ],
)
def test_a_lone_value_follows_the_model(name, training, header, cell, expected):
    covariate = stored(name, training)
    if isinstance(expected, str):
        with pytest.raises(zk.InputError, match=expected):
            codes(covariate, [cell], header)
    else:
        np.testing.assert_allclose(codes(covariate, [cell], header), [expected], rtol=1e-6)


def test_one_answer_does_not_hide_a_second_code_and_must_name_a_column(tmp_path):
    with pytest.raises(zk.InputError, match="x, 999 stands out"):
        stored("x", [*SIZES, 999, -9999], missing_code=["x=-9999"])
    write_folder(tmp_path, np.zeros((2, 4, 4), "uint8"), ["a", "b"])
    table = pd.DataFrame({"path": sorted(tmp_path.rglob("*.png")), "label": ["a", "b"], "x": 1})
    with pytest.raises(zk.InputError, match="no column 'y'"):
        zk.load_dataset(table, missing_code="y=-1")


def test_notes_name_what_was_converted_dropped_or_far_off():
    cells = ["3 cm", "999", "see note", "0.3", "NA"]
    notes = covariate_notes([stored("x", ["10 mm", "40 mm"])], {"x": cells})
    assert {note.code: note.items for note in notes} == {
        "not_numbers": ("see note",),
        "codes_for_missing": ("999",),
        "units_converted": (),
        "implausible_numbers": ("0.3",),
    }


@pytest.mark.parametrize(
    "levels",
    [
        ["-1", "0", "1", "not tested"],
        ["+", "-", ""],
        ["score -1", "score 1"],
        ["ER+", "ER-"],
        ["<50", "≥50"],
        ["3", "4a", "4b", "4d"],
        ["30-39", "40-49", ">50"],
    ],
)
def test_categories_stay_apart(levels):
    covariate = stored("x", levels * 3)
    assert covariate.levels and sorted(codes(covariate, levels)) == list(range(len(levels)))


def test_a_covariate_of_an_earlier_format_reads_as_it_did():
    age = Covariate.from_dict({"name": "Age", "levels": None, "centre": 50.0, "spread": 15.0})
    np.testing.assert_equal(codes(age, ["57 y", ">90", "40,5", "?"]), [57, 90, 40.5, NAN])
    with pytest.raises(zk.InputError, match="several units"):
        codes(age, ["30 mm", "3 cm"])
    marks = Covariate.from_dict({"name": "x", "levels": ["", "+", "type 1"]})
    assert codes(marks, ["-", "+", "Type -1"]).tolist() == [0, 1, 2]


def test_factors_and_headers():
    assert factor("mg/dL", "g/L") == 0.01 and factor("cm³", "mL") == 1
    assert factor("cells/µL", "cells/mm3") == 1 and factor("°C", "°F") is None
    headers = ["Weight [kg]", "PSA (ng/mL)", "age in months", "kidney_l", "hr_min", "Side (left)"]
    assert [split_header(one)[1] for one in headers] == ["kg", "ng/mL", "months", "", "", ""]


def test_labels_in_another_unit_are_converted_or_refused(tmp_path, random):
    sizes = np.arange(20, 60)
    write_folder(tmp_path, random.randint(0, 255, (40, 4, 4), "uint8"), ["x"] * 40)

    def table(header, cells):
        return pd.DataFrame({"path": sorted(tmp_path.rglob("*.png")), header: cells})

    data = zk.load_dataset(table("size (mm)", sizes), task="regression")
    model = zk.fit(data.train, model="logreg").model
    error = zk.evaluate(model, data).scores["mae"].value
    for other in (table("label", [f"{n / 10} cm" for n in sizes]), table("size_cm", sizes / 10)):
        assert zk.evaluate(model, other).scores["mae"].value == pytest.approx(error)
    with pytest.raises(zk.InputError, match="answers in mm"):
        zk.calibrate(model, table("label", [f"{n} kg" for n in sizes]))

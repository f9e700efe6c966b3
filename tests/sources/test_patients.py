"""A guess about the patient that has a rival is a question, and ordinary columns are no rivals."""

import numpy as np
import pandas as pd
import pytest
from image_builders import fill, said, texture, write

import zach_keras as zk

COUNT = 90
ROW, PATIENT = np.arange(COUNT), np.arange(COUNT) // 3
ILL = PATIENT < 15
RANDOM = np.random.RandomState(0)
LABEL = np.where(ILL, "cancer", "normal")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("clinic")
    files = [str(write(root, f"{n}.png", texture(n, 8))) for n in ROW]

    def load(columns, **options):
        frame = pd.DataFrame({"path": files, "label": LABEL, **columns})
        return zk.load_dataset(frame.sample(frac=1, random_state=0), **options)

    return load


def patients(data):
    return len(set(data.train.patients) - {""})


@pytest.mark.parametrize("header", ["patient_uid", "SubjectNo", "anon_patient_key", "Animal ID"])
def test_a_person_outranks_a_case(read, header):
    assert patients(read({"case_id": ROW, header: PATIENT})) == 30


IDS = {
    "ref": [f"A-{n}" for n in PATIENT],
    "hospital_number": 7919 * PATIENT % 1000,
    "Kennung": PATIENT + 1,
    "x17": [f"{n * 2654435761 % 2**32:08x}" for n in PATIENT],
    "who": [f"{'bcdfgh'[n % 6]}a{'lmnrs'[n // 6]}son" for n in PATIENT],
    "histology_no": [f"H24-{n}" for n in PATIENT],
    "mouse": [f"P{n // 15}" for n in ROW],
    "acc": [f"X{n | 1 if n < 6 else n}" for n in ROW],
    "slide": [f"S{n // 9}" for n in ROW],
}


@pytest.mark.parametrize("header", IDS)
@pytest.mark.parametrize("beside", [{}, {"case_id": ROW}, {"patient_id": ROW}])
def test_a_column_that_joins_rows_and_keeps_the_label_is_asked_about(read, header, beside):
    columns = {**beside, header: IDS[header], "label": np.where(ROW % 29 == 7, "normal", LABEL)}
    with pytest.raises(zk.InputError, match=f"group_by='{header}'") as error:
        read(columns)
    assert all(name in str(error.value) for name in beside)
    assert patients(read(columns, group_by=header)) == len(set(IDS[header]))
    assert patients(read(columns, group_by="none")) == 0


ORDINARY = {
    "sex": np.where(ILL, "f", "m"),
    "age": 30 + PATIENT,
    "hospital": [f"H{n // 15}" for n in ROW],
    "malignant": ILL.astype(int),
    "subtype": [f"T{n // 9}" for n in ROW],
    "entity": [f"{'bcdfghjklm'[n // 9]}oma" for n in ROW],
    "fine": [f"{label}_{n % 5}" for n, label in zip(ROW, LABEL, strict=True)],
    "diameter": np.round(RANDOM.normal(20 + 15 * ILL, 3)).astype(int),
    "marker": np.round(RANDOM.normal(2 + 2 * ILL, 0.4), 1),
    "diagnosis_code": [f"C5{n // 9}.1" for n in ROW],
    "seen": [f"2024-03-{n + 1:02}" for n in PATIENT],
    "reader_id": RANDOM.randint(12, size=COUNT),
    "pulse": RANDOM.randint(50, 110, COUNT),
}


@pytest.mark.parametrize("beside", [{}, {"patient": PATIENT}])
def test_ordinary_columns_are_no_rivals(read, beside):
    assert patients(read({**ORDINARY, **beside})) == 30 * len(beside)


def test_a_finer_id_is_no_rival_and_a_counter_is_no_patient(read):
    assert patients(read({"patient_id": PATIENT, "study_uid": ROW // 3 * 2 + ROW % 3 // 2})) == 30
    assert patients(read({"lesion_id": ROW % 3})) == 0


def test_two_columns_of_persons_that_disagree(read):
    with pytest.raises(zk.InputError, match=r"mrn.*patient_id"):
        read({"patient_id": ROW, "mrn": ROW % 45})


HOSPITAL = np.where(PATIENT < 15, "North", "South")


@pytest.mark.parametrize(("header", "options"), [("hospital", {}), ("place", {"site": "place"})])
def test_patients_that_each_hospital_numbers_from_one(read, header, options):
    columns = {"patient": PATIENT % 15 + 1, header: HOSPITAL, "label": PATIENT % 2}
    data = read(columns, **options)
    assert patients(data) == 30 and "North/1" in data.train.patients
    assert patients(read(columns, patient_ids="shared", **options)) == 15


def test_equal_ids_with_equal_labels_are_asked_about(read):
    columns = {"patient": PATIENT % 15 + 1, "hospital": HOSPITAL, "label": PATIENT % 15 % 2}
    with pytest.raises(zk.InputError, match=r"hospital.*per-site.*shared"):
        read(columns)
    assert patients(read(columns, patient_ids="per-site")) == 30
    assert patients(read({**columns, "sex": np.where(PATIENT % 2, "f", "m")})) == 30


def test_a_patient_who_visited_two_hospitals_stays_one(read):
    data = read({"patient": PATIENT, "hospital": np.where(ROW < 44, "North", "South")})
    assert patients(data) == 30 and "images of 1 patient" in said(data)


def test_sites_of_the_body_never_split_a_patient(read):
    columns = {"patient": PATIENT + 1, "site": np.array(["arm", "back", "leg"])[ROW % 3]}
    assert patients(read({**columns, "label": RANDOM.randint(2, size=COUNT)})) == 30


def test_folders_of_hospitals_that_number_their_patients(tmp_path):
    names = [f"hospital_{h}/{'ab'[(n + h) % 2]}/patient_{n}" for h in (1, 2) for n in range(4)]
    assert patients(zk.load_dataset(fill(tmp_path, " ".join(names), 1))) == 8

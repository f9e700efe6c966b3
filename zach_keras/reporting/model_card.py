"""`model-card.md`, by the items of TRIPOD+AI (2024) and of CLAIM (2024)."""

from pathlib import Path

from ..decoding.rule import Decoding
from ..files import write_text
from ..notes import Severity, by_severity
from .inspection_page import classes_table
from .model_report import NOT_A_DEVICE, Report
from .tables import Table, markdown_text


def _blank(question: str) -> str:
    return f"**To fill in:** {question}: ________"


def _preprocessing(decoding: Decoding) -> str:
    *sides, channels = decoding.shape
    size = " x ".join(map(str, filter(None, sides[::-1])))
    resizing = f"stretched to {size} px, bilinearly with anti-aliasing"
    if decoding.spacing:
        voxel = " x ".join(f"{step:.3g}" for step in decoding.spacing[::-1])
        resizing = f"centred and resampled to {size} voxels of {voxel} mm"
    colours = ", ".join(decoding.sequences) or ("grey" if channels == 1 else "colour")
    steps = [
        "turned upright",
        *(["cropped to their masks, with a margin"] if decoding.mask_column else []),
        *(["cut to their central square"] if decoding.square else []),
        resizing,
        f"given to the model as {colours} values from 0 to 255",
    ]
    depth = ""
    if decoding.window:
        depth = (
            f" Raw values from {decoding.window[0]:g} to {decoding.window[1]:g} span that range."
        )
    elif decoding.high_bit_depth:
        depth = " Each image of more than 8 bits is scaled to that range on its own."
    return f"Images are {', '.join(steps[:-1])}, and {steps[-1]}.{depth}"


def write_model_card(path: Path, report: Report) -> None:
    """Write the card, which holds no path and no patient's id."""
    assert report.training and report.decoding
    training, text = report.training, markdown_text
    settings, study = training.settings, report.study
    notes = by_severity([*report.cautions(), *report.notes])
    partition = (
        "The patient of each image was known. Any overlap is listed under Limits."
        if report.split.has_patients
        else "Patients were not known, so one may be on both sides of the split."
    )
    limits = [
        *(note.heading for note in notes),
        "The intervals allow for the choice of test images, and not for the luck of training.",
        "The scores hold only for images like the ones tested here.",
        NOT_A_DEVICE,
    ]

    def lines(*names: str) -> str:
        return "\n".join(f"- {name}: {text(settings[name])}" for name in names)

    on_reading = training.inspection.dataset.notes
    left_out = [note.heading for note in on_reading if note.severity > Severity.INFO]
    variables = ", ".join(report.covariates) or "none"
    missing = (
        " A missing number is taken at its mean and marked; a missing category is one of its own."
    )
    elsewhere = (
        "Each site was left out in turn."
        if report.sites is not None
        else _blank("any test at another site")
    )
    sections = {
        ("Summary", "1, 2", "1, 2"): [text(" ".join(report.summary()))],
        ("Intended use", "3, 4, 27", "3, 4, 41"): [
            _blank("the clinical question, the users, and the model's role")
        ],
        ("Study design", "5, 19", "5, 6"): [
            _blank("prospective or retrospective, the goal, and patients' involvement")
        ],
        ("Data", "5, 6, 17, 20a", "7, 8, 10, 11, 13, 35"): [
            Table("", ["Topic", "As read"], list(training.inspection.facts().items())).markdown(),
            lines("Data checksum"),
            text(" ".join(left_out) or "No file or row was left out in reading."),
            _blank("sources and dates, inclusion and exclusion, devices and protocols"),
            _blank("de-identification, consent and ethics approval"),
        ],
        ("Preprocessing", "7", "9"): [_preprocessing(report.decoding)],
        ("Reference standard", "8", "14 to 18"): [
            _blank("who labelled the images, by what, and how well they agreed")
        ],
        ("Predictors and missing data", "9, 11", "12"): [
            text(
                "The images, and these clinical variables: "
                f"{variables}.{missing * bool(report.covariates)}"
            )
        ],
        ("Data partitions and patients", "10, 12a, 16, 21", "19 to 21, 32, 33"): [
            classes_table(training.inspection).markdown(),
            text(f"The scores come from {report.method}. {partition}"),
            elsewhere,
            _blank("why this sample size"),
        ],
        ("Model", "12b, 12c, 22", "22 to 24, 27"): [
            lines("Model", "Started from", "Versions"),
            "`model.keras` is the whole model.",
        ],
        ("Training", "12c, 13", "25, 26"): [
            lines("Images", "Recipe", "Run"),
            "The last weights were kept.",
        ],
        ("Threshold and calibration", "12f, 15, 24", "28"): [text(" ".join(report.rule))],
        ("Participants", "20b, 20c", "36"): [
            study.cohort.markdown() if study.cohort else "",
            _blank("any other clinical characteristics"),
        ],
        ("Results", "12d, 12e, 14, 23", "28 to 31, 37 to 39"): [
            "Intervals are 95%, by patient where patients are known. `report.html` shows the worst "
            "mistakes.",
            *(
                f"### {text(t.title)}\n\n{t.markdown()}"
                for t in report.tables()
                if t is not study.cohort
            ),
        ],
        ("Limits", "25, 26", "40"): [
            "\n".join(f"- {text(limit)}" for limit in limits),
            _blank("known biases, and what this means for practice"),
        ],
        ("Other information", "18", "34, 42 to 44"): [
            _blank("registration, protocol, availability, and funding")
        ],
    }
    parts = [
        part.strip()
        for (title, tripod, claim), some in sections.items()
        for part in (f"## {title}", f"*TRIPOD+AI {tripod}; CLAIM {claim}*", *some)
    ]
    write_text(path, "\n\n".join(["# Model card", *parts]) + "\n")

"""`model-card.md`, in the order of the CLAIM checklist for AI in medical imaging."""

from pathlib import Path

from ..decoding.rule import Decoding
from ..files import write_text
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
    steps = [
        "turned upright",
        *(["cut to their central square"] if decoding.square else []),
        resizing,
        f"given to the model as {'grey' if channels == 1 else 'colour'} values from 0 to 255",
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
    """It holds no path and no patient's id."""
    assert report.training and report.decoding
    training, text = report.training, markdown_text
    settings, notes = training.settings, [note.partition("\n")[0] for note in report.notes]
    partition = (
        "The patient of each image was known. Any overlap is listed under Limits."
        if report.split.has_patients
        else "Patients were not known, so one may be on both sides of the split."
    )
    limits = [
        *report.cautions(),
        *notes,
        "The intervals allow for the choice of test images, and not for the luck of training.",
        "The scores hold only for images like the ones tested here.",
        NOT_A_DEVICE,
    ]

    def lines(*names: str) -> str:
        return "\n".join(f"- {name}: {text(settings[name])}" for name in names)

    sections = {
        "Summary": [text(" ".join(report.summary()))],
        "Intended use": [_blank("the clinical question, the users, and the model's role")],
        "Study design": [_blank("prospective or retrospective, and the study's goal")],
        "Data": [
            Table("", ["Topic", "As read"], list(training.inspection.facts().items())).markdown(),
            lines("Data checksum"),
            _blank("sources and dates, inclusion and exclusion, devices and protocols"),
            _blank("de-identification, consent and ethics approval"),
        ],
        "Preprocessing": [_preprocessing(report.decoding)],
        "Reference standard": [
            _blank("who labelled the images, by what, and how well they agreed")
        ],
        "Data partitions and patients": [
            classes_table(training.inspection).markdown(),
            text(f"The scores come from {report.method}. {partition}"),
            _blank("why this sample size, and whether the test images are from another site"),
        ],
        "Model": [lines("Model", "Started from", "Versions")],
        "Training": [lines("Images", "Recipe", "Run"), "The last weights were kept."],
        "Threshold and calibration": [text(" ".join(report.rule))],
        "Results": [
            _blank("the patients' ages, sexes and clinical characteristics"),
            *(f"### {text(table.title)}\n\n{table.markdown()}" for table in report.tables()),
        ],
        "Limits": [
            "\n".join(f"- {text(limit)}" for limit in limits),
            _blank("known biases, and what this means for practice"),
        ],
        "Other information": [_blank("registration, protocol, availability, and funding")],
    }
    parts = [part.strip() for title, some in sections.items() for part in (f"## {title}", *some)]
    write_text(path, "\n\n".join(["# Model card", *parts]) + "\n")

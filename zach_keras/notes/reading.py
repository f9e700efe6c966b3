"""Notes on how files, labels, patients and cases were read."""

from collections.abc import Mapping, Sequence

from ..errors import abbreviated, arg, counted
from .note import Note, Severity


def read_with(shareable: str, whole: str) -> Note:
    """`whole` may hold parts of paths, so it is an item."""
    return Note("read_with", f"Read with {shareable}", items=[] if whole == shareable else [whole])


# Files.


def _left_out(code: str, paths: Sequence[object], why: str, noun: str = "file") -> Note:
    summary = f"Left out {counted(len(paths), noun)}: {why}."
    return Note(code, summary, items=paths, severity=Severity.CAUTION)


def not_images(paths: Sequence[str], formats: str, *refusals: str) -> Note:
    """`refusals` say what to do with the formats that are known, but not read."""
    summary = f"Left out {counted(len(paths), 'file')}: hidden, or not {formats}."
    advice = " ".join(f"{text[0].upper()}{text[1:]}." for text in refusals)
    return Note("not_images", summary, advice, paths, Severity.CAUTION)


def empty_folders(paths: Sequence[str]) -> Note:
    return _left_out("empty_folders", paths, "empty", "folder")


def folders_without_table(paths: Sequence[object]) -> Note:
    return _left_out("folders_without_table", paths, "no table of labels is inside", "folder")


def masks_left_out(paths: Sequence[str]) -> Note:
    return _left_out("masks_left_out", paths, "masks or thumbnails, by their names")


def masks_by_pixels(paths: Sequence[str]) -> Note:
    return _left_out("masks_by_pixels", paths, "masks, by their pixels")


def segmentations_left_out(paths: Sequence[str]) -> Note:
    return _left_out("segmentations_left_out", paths, "segmentations, by their names and voxels")


def clips_left_out(paths: Sequence[str]) -> Note:
    return _left_out("clips_left_out", paths, "clips, among flat images")


def outside_layout(paths: Sequence[str], layout: str) -> Note:
    return _left_out("outside_layout", paths, f"outside the layout {layout}")


def other_sequences(paths: Sequence[str]) -> Note:
    return _left_out("other_sequences", paths, "scans that are none of those sequences")


def may_be_masks(paths: Sequence[str]) -> Note:
    return Note(
        "may_be_masks",
        f"Unlike the rest, {counted(len(paths), 'image')} have as few pixel values as a mask.",
        f"If they are masks, move them, or leave out their class with {arg('ignore_label')}.",
        paths,
        Severity.CAUTION,
    )


def kind_guessed(kind: str) -> Note:
    return Note(
        "kind_guessed",
        f"The files were read as {kind}s.",
        f"If each is an image of its own, give {arg('input', 'image')}.",
    )


def sequences_joined(names: Sequence[str]) -> Note:
    return Note(
        "sequences_joined", f"The sequences {', '.join(names)} are the channels of each volume."
    )


def sequences_off_grid(names: Sequence[str]) -> Note:
    return Note(
        "sequences_off_grid",
        f"The sequences {', '.join(names)} are not on one grid, so each is a volume of its own.",
        "Register them to one another to use them together.",
        severity=Severity.CAUTION,
    )


def sequences_lacking(names: Sequence[str], lacking: Sequence[str]) -> Note:
    return _left_out("sequences_lacking", lacking, f"some of {', '.join(names)} lack", "patient")


# Folders.


def layout_guessed(layout: str) -> Note:
    return Note(
        "layout_guessed",
        f"The folders were read as {layout}.",
        f"If that is wrong, give {arg('layout')}, or correct manifest.csv.",
    )


def subfolders_pooled(folders: Sequence[str], layout: str) -> Note:
    return Note(
        "subfolders_pooled",
        "Subfolders were pooled into their class.",
        f"If each is a patient, give {arg('layout', layout + '/patient')}.",
        folders,
        Severity.CAUTION,
    )


def folder_encoding() -> Note:
    return Note(
        "folder_encoding",
        "Some folder names are not UTF-8, and are shown with escapes.",
        f"Give their encoding, as in {arg('encoding', 'cp1252')}.",
    )


# Tables.


def table_encoding(encoding: str, is_given: bool) -> Note:
    fix = "" if is_given else f"If any letter looks wrong, give {arg('encoding')}."
    return Note("table_encoding", f"The table was read as {encoding}.", fix)


def other_sheets(read: str, others: Sequence[str]) -> Note:
    return Note("other_sheets", f"Only the sheet {read!r} was read, not: {', '.join(others)}.")


def rows_skipped(lines: Sequence[str]) -> Note:
    summary = f"Skipped {counted(len(lines), 'row')} without an image."
    return Note("rows_skipped", summary, items=lines, severity=Severity.CAUTION)


def rows_joined(images: int) -> Note:
    return Note("rows_joined", f"Joined the several rows of {counted(images, 'image')}.")


def found_by_name(pairs: Sequence[tuple[str, str]]) -> Note:
    return Note(
        "found_by_name",
        f"Found by name, since the table has no path that exists here: "
        f"{counted(len(pairs), 'image')}.",
        items=[f"{name} is {path}" for name, path in pairs[:3]],
    )


def labels_guessed(headers: Sequence[str]) -> Note:
    return Note(
        "labels_guessed",
        f"The labels were taken from: {', '.join(headers)}.",
        f"If that is wrong, give {arg('label_column')}.",
    )


def splits_guessed(header: str) -> Note:
    return Note(
        "splits_guessed",
        f"The splits were taken from the column {header!r}.",
        f"{arg('split_column', 'none')} draws new ones.",
    )


def blank_splits(names: Sequence[str], held_out: int) -> Note:
    where = "They are trained on."
    if held_out:
        where = f"{held_out} follow their patient out of training, and the rest are trained on."
    summary = f"The split is blank for {counted(len(names), 'labelled image')}."
    return Note("blank_splits", summary, where, names, Severity.CAUTION)


# Labels.


def unlabelled_pool(count: int, noun: str) -> Note:
    return Note(
        "unlabelled_pool",
        f"The label is blank for {counted(count, noun)}.",
        f"They are never scored. Training learns from them only with {arg('unlabelled', True)}.",
    )


def unlabelled_missing(names: Sequence[str]) -> Note:
    return _left_out("unlabelled_missing", names, "no label, and no such file", "row")


def relabelled(old: str, new: str | None, images: int) -> Note:
    done = f"Renamed {old!r} to {new!r}" if new else f"Left out the label {old!r}"
    return Note("relabelled", f"{done}: {counted(images, 'image')}.")


def label_not_found(label: str, is_ignored: bool, labels: Sequence[str]) -> Note:
    return Note(
        "label_not_found",
        f"{arg('ignore_label' if is_ignored else 'rename_label')} names {label!r}, which no image "
        "has.",
        f"The labels are {abbreviated(list(map(repr, labels)), 30)}.",
        severity=Severity.CAUTION,
    )


def label_spellings(name: str, others: Sequence[str]) -> Note:
    shown = ", ".join(map(repr, others))
    return Note("label_spellings", f"Read as the label {name!r}, spelled another way: {shown}.")


def class_may_mean_missing(name: str) -> Note:
    return Note(
        "class_may_mean_missing",
        f"{name!r} is a class here.",
        f"If it means that the label is missing, leave it out with {arg('ignore_label', name)}.",
        severity=Severity.CAUTION,
    )


def classes_lost(names: Sequence[str]) -> Note:
    summary = f"No usable image is left of: {abbreviated(names)}."
    return Note("classes_lost", summary, severity=Severity.CAUTION)


def numbers_index_classes(names: Sequence[str]) -> Note:
    summary = f"The labels' numbers were taken to stand for, in order: {', '.join(names)}."
    return Note("numbers_index_classes", summary)


def findings_inferred() -> Note:
    return Note(
        "findings_inferred", "Some images have several findings, so the task is multilabel."
    )


def read_as_no_finding(labels: Sequence[str]) -> Note:
    return Note("read_as_no_finding", f"Read as having no finding: {', '.join(map(repr, labels))}.")


def blank_is_not_no_finding() -> Note:
    return Note(
        "blank_is_not_no_finding",
        "A blank label is unknown.",
        "Write No Finding for an image that has none.",
        severity=Severity.CAUTION,
    )


def blank_read_as_absent(headers: Sequence[str]) -> Note:
    summary = f"A blank was read as absent under {abbreviated(headers)}: they have no 0."
    return Note("blank_read_as_absent", summary)


def unknown_findings(unknown: int, total: int) -> Note:
    return Note(
        "unknown_findings",
        f"Of {total:,} labels of findings, {unknown:,} are unknown.",
        "They are left out of the loss and the scores.",
    )


def readers_disagree_on_findings(names: Sequence[str]) -> Note:
    return Note(
        "readers_disagree_on_findings",
        f"The readers disagree on {counted(len(names), 'image')}.",
        "A finding counts if most of an image's readers saw it, and a tie is unknown.",
        names,
    )


def readers_disagree_on_class(names: Sequence[str]) -> Note:
    return Note(
        "readers_disagree_on_class",
        f"The readers disagree on {counted(len(names), 'image')}.",
        "The most frequent label counts.",
        names,
    )


# Patients and cases.


def one_patient(source: str) -> Note:
    return Note(
        "one_patient",
        f"By {source}, all images are of one patient, as in anonymised files.",
        f"That id was not used. Name the patients with {arg('group_by')}.",
        severity=Severity.CAUTION,
    )


def id_spellings(owner: str, merged: Mapping[str, str]) -> Note:
    return Note(
        "id_spellings",
        f"Read as another spelling of a {owner}'s id: {counted(len(merged), 'id')}.",
        items=sorted(f"{text} = {first}" for text, first in merged.items()),
    )


def without_patient(names: Sequence[str]) -> Note:
    summary = f"The patient is unknown for {counted(len(names), 'image')}."
    return Note("without_patient", summary, "Each counts as its own.", names, Severity.CAUTION)


def patients_per_site(header: str) -> Note:
    return Note(
        "patients_per_site",
        f"Each {header} numbers its own patients, so one id at two of them is two patients.",
        f"If they are the same people, give {arg('patient_ids', 'shared')}.",
    )


def patients_at_several_sites(header: str, ids: Sequence[str]) -> Note:
    return Note(
        "patients_at_several_sites",
        f"More than one {header} has images of {counted(len(ids), 'patient')}.",
        f"If equal ids there are different people, give {arg('patient_ids', 'per-site')}.",
        ids,
    )


def cases_kept_apart(owners: str, lines: Sequence[str]) -> Note:
    summary = f"Taken for a case in each of several {owners}: {counted(len(lines), 'id')}."
    return Note("cases_kept_apart", summary, items=lines)


def cases_span_folders(names: Sequence[str]) -> Note:
    summary = f"The images of {counted(len(names), 'case')} were joined from several folders."
    return Note("cases_span_folders", summary, items=names)


def cases_joined(count: int, by: str) -> Note:
    return Note("cases_joined", f"The images make {counted(count, 'case')}, by {by}.")


# Arrays and published sets.


def not_official() -> Note:
    return Note("not_official", "This is not the official file of that name: its checksum differs.")


def stream_reshuffles() -> Note:
    return Note(
        "stream_reshuffles",
        "The data set reshuffles, so its files were read.",
        "Match rows by path.",
    )


def array_without_spacing() -> Note:
    summary = "An array has no spacing, so it is taken to span the model's field of view."
    return Note("array_without_spacing", summary)


def array_without_mask() -> Note:
    summary = "An array has no mask, so it is taken to be cropped to its region already."
    return Note("array_without_mask", summary)


# What `inspect` finds.


def splits_share_patients(shared: Sequence[str], total: int, noun: str) -> Note:
    return Note(
        "splits_share_patients",
        f"The given splits share {counted(len(shared), noun)} of {total}, which flatters the "
        "scores.",
        f"Keep each {noun} in one split.",
        shared,
        Severity.WARNING,
    )


def split_lacks_classes(split: str, names: Sequence[str]) -> Note:
    summary = f"The {split} split has no images of: {abbreviated(names, 20)}."
    return Note("split_lacks_classes", summary, severity=Severity.CAUTION)


def file_shortcut(fact: str, score: float, chance: float) -> Note:
    return Note(
        "file_shortcut",
        f"The images' {fact} alone predicts the class.",
        f"Its balanced accuracy is {score:.2f}, where chance is {chance:.2f}. A model may learn "
        "where its images came from, and not what they show.",
        severity=Severity.WARNING,
    )


def columns_predict_label(areas: Mapping[str, float], is_strong: bool) -> Note:
    named = abbreviated([f"{name} ({area:.2f})" for name, area in areas.items()])
    return Note(
        "columns_predict_label",
        "The label can be predicted from the table alone.",
        f"These columns do so, by ROC-AUC: {named}. If such a column shows in the images, as a "
        "site or a caliper mark does, a model may learn that instead.",
        severity=Severity.WARNING if is_strong else Severity.CAUTION,
    )

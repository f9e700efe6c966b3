from helpers import run, striped, write_folder

from zach_keras.notes import Note, Severity
from zach_keras.reporting.terminal import note_lines


def test_a_plain_train_prints_a_short_screen(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = striped(6, classes=3)
    names = [f"a class with a rather long name, number {label}" for label in labels]
    write_folder("images", [*images, *images[:4]], [*names, *names[-4:]])
    assert run("train", "images", "--out", "run", "--model", "logreg") == 0
    captured = capsys.readouterr()
    lines = (captured.err + captured.out).splitlines()
    assert len(lines) <= 23, "A long run adds two lines of progress."
    assert max(map(len, lines)) <= 100
    assert "balanced accuracy" in captured.out and "run/report.html" in captured.out


def test_the_gravest_notes_come_first_and_the_rest_are_counted():
    notes = [Note("a", f"Fact {number}.", "Its detail.", ["a/path"]) for number in range(4)]
    notes.append(Note("b", "A leak.", severity=Severity.WARNING))
    assert note_lines(notes, 2) == ["Warning: A leak.", "Fact 0.", "The report has 3 more notes."]
    assert note_lines(notes[:2], 2) == ["Fact 0.", "Fact 1."]

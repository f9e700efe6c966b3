"""Driving a model's page in a browser."""

import csv
import io
from pathlib import Path


def open_page(tab, address):
    tab.goto(address.as_uri() if isinstance(address, Path) else address)
    tab.locator("#picker").wait_for()
    return tab


def pick(tab, files):
    """Choose files, given as paths or as a mapping from names to contents."""
    if isinstance(files, dict):
        files = [{"name": n, "mimeType": "", "buffer": content} for n, content in files.items()]
    tab.set_input_files("#files", files)


def finish(tab):
    """Wait until every file that was chosen has its answer or its message."""
    tab.locator("#results").wait_for()
    tab.locator("#progress").wait_for(state="hidden")


def cards(tab):
    """The text of each card below its heading, by that heading."""
    pairs = tab.locator("article").evaluate_all(
        "all => all.map(card => [card.children[0].textContent, card.children[1].innerText])"
    )
    return dict(pairs)


def downloaded(tab):
    """The rows of the page's CSV file, with the header first."""
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download CSV").click()
    text = Path(download.value.path()).read_bytes().decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))


def answers_for(tab, files):
    """Choose files on an empty list, and return the CSV file's rows by name."""
    if tab.locator("article").count():
        tab.get_by_role("button", name="Clear the list").click()
    pick(tab, files)
    finish(tab)
    return {name: cells for name, *cells in downloaded(tab)[1:]}

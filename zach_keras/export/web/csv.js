// Saving the answers with the columns of `zach-keras predict --details`.

function csvCell(facts, cell) {
  if (typeof cell === "number") return String(Number(cell.toPrecision(8)));
  // An apostrophe keeps a spreadsheet from running text as a formula. "y" matches at the start.
  const text = new RegExp(facts.formula, "y").test(cell ?? "") ? `'${cell}` : (cell ?? "");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadCsv(facts, cards) {
  const lines = cards.flatMap((card) =>
    card.rows.map((row) => [
      card.nameOf(row),
      ...(row.probabilities ? [row.label, ...row.probabilities] : [row.value, row.low, row.high]),
      row.unfamiliar === undefined ? "" : Number(row.unfamiliar),
      ...card.job.typed,
    ]),
  );
  const text = [facts.columns, ...lines]
    .map((cells) => cells.map((cell) => csvCell(facts, cell)).join(",") + "\r\n")
    .join("");
  // Excel reads a file as UTF-8 only if it starts with this mark, which ASCII does not need.
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  make("a", { href, download: "predictions.csv" }).click();
}

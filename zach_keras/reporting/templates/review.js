// The review page's behaviour. `review_page.py` describes the data that it is given.
// Users' text only ever goes into `textContent` and attributes, so it is never read as HTML.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { items } = data;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function complain(text) {
  byId("problem").textContent = text;
}

// The work is a list of steps, each an item's id and its new label. Undo drops the last step.

let steps = [];
let picked = new Map();
let selected = 0;
const asked = new Set();

function restore() {
  try {
    steps = JSON.parse(localStorage.getItem(data.storageKey)) ?? [];
  } catch {
    steps = [];
  }
}

function store() {
  try {
    localStorage.setItem(data.storageKey, JSON.stringify(steps));
  } catch {
    complain("This browser will not keep your work. Save before you close or reload the page.");
  }
}

const labelOf = (item) => picked.get(item.id) ?? item.label;
const isOnPage = ([id]) => items.some((item) => item.id === id);

function pick(label, movesOn = true) {
  steps.push([items[selected].id, label]);
  select(selected + Number(movesOn));
  store();
}

function undo() {
  const last = steps.findLastIndex(isOnPage);
  if (last < 0) return;
  const [[id]] = steps.splice(last, 1);
  select(items.findIndex((item) => item.id === id));
  store();
}

// An editor fills the bar with the controls for one kind of label. It returns a function that
// shows a label in them.

const shortcuts = new Map();

function addChoice(name, key, action) {
  const button = add(byId("editor"), "button", { onclick: action });
  if (key) {
    add(button, "kbd", { textContent: key.toUpperCase() });
    shortcuts.set(key, action);
  }
  button.append(name);
  return button;
}

function keysFor(names) {
  // Grades that are digits are their own keys, so that 2 never means the grade 1.
  if (names.every((name) => /^\d$/.test(name))) return names;
  const digits = names.some((name) => /^\d/.test(name)) ? "" : "123456789";
  return [...`${digits}abcdefghijklopqrstvwxyz`];
}

function classEditor() {
  const keys = keysFor(data.names);
  const buttons = data.names.map((name, n) => addChoice(name, keys[n], () => pick(name)));
  return (label) => {
    buttons.forEach((button, n) => button.setAttribute("aria-pressed", data.names[n] === label));
  };
}

function findingsEditor() {
  const keys = keysFor(data.names);

  function toggle(name) {
    // A finding that was not judged ends in a question mark, and stays so until it is toggled.
    const present = new Set(labelOf(items[selected]).split("|"));
    present.delete(`${name}?`);
    if (!present.delete(name)) present.add(name);
    const ordered = data.names.flatMap((one) => [one, `${one}?`]).filter((one) => present.has(one));
    pick(ordered.join("|") || data.noFinding, false);
  }

  const buttons = data.names.map((name, n) => addChoice(name, keys[n], () => toggle(name)));
  const none = addChoice(data.noFinding, "n", () => pick(data.noFinding));
  return (label) => {
    const present = label.split("|");
    buttons.forEach((button, n) => {
      button.setAttribute("aria-pressed", present.includes(data.names[n]));
    });
    none.setAttribute("aria-pressed", label === data.noFinding);
  };
}

function numberEditor() {
  // A field of type "number" would drop the comma of 1,5 without a word.
  const field = add(add(byId("editor"), "label", { textContent: "Value " }), "input", { id: "number" });
  field.autocomplete = "off";

  function submit() {
    const text = field.value.trim();
    if (/^[-+]?(\d+\.?\d*|\.\d+)$/.test(text)) pick(String(Number(text)));
    else complain("Type a number with a decimal point and no unit, such as 12.5.");
  }

  addChoice("Set", "", submit);
  shortcuts.set("enter", () => (field.value ? submit() : select(selected + 1)));
  return (label) => {
    field.value = label;
    field.focus({ preventScroll: true });
    field.select();
  };
}

// Drawing.

function writeCaption(caption, item) {
  const label = labelOf(item);
  const was = item.label && label !== item.label ? ` (was ${item.label})` : "";
  caption.replaceChildren();
  add(caption, "span", { className: "label", textContent: (label || "No label") + was });
  add(caption, "span", { className: "name", textContent: item.name });
  if (asked.has(item)) {
    add(caption, "span", { className: "answer", textContent: `Model: ${item.answer}` });
  }
}

function drawCard(index) {
  const [card, item] = [cards[index], items[index]];
  card.classList.toggle("selected", index === selected);
  card.classList.toggle("done", picked.has(item.id));
  writeCaption(card.lastChild, item);
}

function draw() {
  picked = new Map(steps);
  const item = items[selected];
  const changed = items.filter((one) => labelOf(one) !== one.label);
  const added = changed.filter((one) => !one.label).length;
  byId("progress").textContent = `${changed.length - added} corrected, ${added} new`;
  byId("undo").disabled = !steps.some(isOnPage);
  if (!item) return;
  byId("keep").disabled = byId("clear").disabled = !labelOf(item);
  drawCard(selected);
  showLabel(labelOf(item));
  Object.assign(byId("enlarged").firstChild, { src: item.picture, alt: item.name });
  writeCaption(byId("enlarged").lastChild, item);
}

function select(index) {
  const before = selected;
  selected = Math.max(0, Math.min(items.length - 1, index));
  complain("");
  draw();
  drawCard(before);
  cards[selected].scrollIntoView({ block: "nearest" });
}

function drawAll() {
  draw();
  cards.forEach((_, index) => drawCard(index));
}

function enlarge(isShown = byId("enlarged").hidden) {
  byId("enlarged").hidden = !isShown;
}

function ask() {
  if (!asked.delete(items[selected])) asked.add(items[selected]);
  draw();
}

function cardsInARow() {
  return getComputedStyle(cards[selected].parentNode).gridTemplateColumns.split(" ").length;
}

// Saving.

function csvCell(text) {
  // As `files.as_text` does, keep a spreadsheet from running a cell as a formula.
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-](\d+(\.\d+)?)?$/.test(text);
  const cell = isFormula ? `'${text}` : text;
  return /[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

function save() {
  const [header, ...rows] = [data.header, ...data.rows].map((row) => [...row]);
  for (const item of items.filter((one) => picked.has(one.id))) {
    const label = picked.get(item.id);
    const cells = { label, ...(label ? item.marks : {}) };
    for (const [name, cell] of Object.entries(cells)) {
      if (!header.includes(name)) header.push(name);
      for (const row of item.rows) rows[row][header.indexOf(name)] = cell;
    }
  }
  const line = (row) => header.map((_, column) => csvCell(row[column] ?? "")).join(",");
  const text = [header, ...rows].map((row) => `${line(row)}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: "manifest.csv" }).click();
}

// Starting.

const cards = items.map((item, index) => {
  const card = add(byId(item.list).querySelector(".cards"), "figure", { className: "card" });
  const picture = add(card, "img", { loading: "lazy", src: item.picture, alt: item.name });
  add(card, "figcaption");
  card.onclick = (event) => {
    select(index);
    enlarge(event.target === picture);
  };
  return card;
});

const actions = {
  keep: () => (labelOf(items[selected]) ? pick(labelOf(items[selected])) : select(selected + 1)),
  skip: () => select(selected + 1),
  clear: () => pick(""),
  enlarge: () => enlarge(),
  undo,
  ask,
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
for (const [key, action] of Object.entries({
  enter: actions.keep,
  arrowright: actions.skip,
  arrowleft: () => select(selected - 1),
  arrowdown: () => select(selected + cardsInARow()),
  arrowup: () => select(selected - cardsInARow()),
  delete: actions.clear,
  " ": actions.enlarge,
  escape: () => enlarge(false),
  u: undo,
  m: ask,
})) {
  shortcuts.set(key, action);
}
const showLabel = { class: classEditor, findings: findingsEditor, number: numberEditor }[data.editor]();

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const isCommand = event.ctrlKey || event.metaKey;
  const action = isCommand ? { z: undo, s: save }[key] : !event.altKey && shortcuts.get(key);
  // A control that was reached with the Tab key keeps its own keys, and so does half-typed text.
  const isControl = event.target.matches("button, a, summary") && ["enter", " "].includes(key);
  const isTyping = event.target.matches("input") && event.target.value !== labelOf(items[selected]);
  if (!isCommand && /^[\d.,+-]$/.test(key)) byId("number")?.focus();
  if (!action || isControl || (isTyping && key !== "enter") || !items.length) return;
  event.preventDefault();
  // A key that is held down may move the frame, and must not label a row of images.
  if (!event.repeat || key.startsWith("arrow")) action();
};
// A clicked button must not take the focus, or Enter and Space would press it again.
document.onmousedown = (event) => {
  if (event.target.closest("button, nav a")) event.preventDefault();
};
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId(link.dataset.list).scrollIntoView();
    const first = items.findIndex((item) => item.list === link.dataset.list);
    if (first >= 0) select(first);
  });
}
byId("enlarged").onclick = () => enlarge(false);
byId("save").onclick = save;
document.querySelector("footer").hidden = !items.length;
// Another tab with this page may add to the work.
window.onstorage = () => {
  restore();
  drawAll();
};

restore();
drawAll();
const lastStep = steps.findLast(isOnPage);
if (lastStep) select(items.findIndex((item) => item.id === lastStep[0]));

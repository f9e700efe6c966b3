// One entry of the list. A card owns its job, so an answer can only appear under its own file.

class Card {
  /** The predictions that are on show. A job of several scans has one for each. */
  rows = [];
  hasFailed = false;
  /** Cancels the work in progress, whose result is then dropped. */
  work = new AbortController();

  constructor(facts, job, list) {
    Object.assign(this, { facts, job, list });
    this.body = make("div");
    this.buttons = make("div.buttons");
    this.heading = make("h3", { tabIndex: -1 }, job.name);
    const form = (facts.covariates.length > 0 || facts.mask) && this.detailsForm();
    this.element = make("article", {}, this.heading, this.body, form, this.buttons);
  }

  /** Whether the model has all that it takes, so that it can start unasked. */
  get isComplete() {
    return !this.facts.mask && this.job.typed.every((text) => text);
  }

  nameOf(row) {
    return this.rows.length > 1 ? row.path : this.job.name;
  }

  detailsForm() {
    const { covariates, mask } = this.facts;
    const fields = covariates.map((one, index) => covariateField(one, this.job.typed[index]));
    const multiple = this.job.files.length > 1;
    const masks = make("input", { type: "file", required: true, multiple });
    const form = make(
      "form",
      {},
      make("fieldset", {}, fields, mask && make("label", {}, "The mask of the region", masks)),
      make("div.buttons", {}, make("button.primary", {}, "Get the answer")),
    );
    // An answer must never stand beside other details than those that it was computed from.
    form.oninput = () => this.list.withdraw(this);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.job = { ...this.job, typed: typedIn(form), masks: [...masks.files] };
      this.list.enqueue([this]);
    };
    return form;
  }

  /** Replace the card's content and its buttons, and cancel any work on the earlier content. */
  show(elements, buttons = {}) {
    this.work.abort();
    this.work = new AbortController();
    this.rows = [];
    this.hasFailed = false;
    if (this.buttons.contains(document.activeElement)) this.heading.focus();
    this.body.replaceChildren(...elements.filter((element) => element));
    const actions = Object.entries({ ...buttons, Remove: () => this.list.remove([this]) });
    this.buttons.replaceChildren(
      ...actions.map(([text, onclick]) => make("button", { type: "button", onclick }, text)),
    );
  }

  showWaiting(text) {
    this.show([make("p.small", {}, text)]);
  }

  async answer() {
    this.showWaiting("Working…");
    const { signal } = this.work;
    try {
      const { rows, cautions } = await engine.answer(this.job, signal);
      if (!signal.aborted) this.showAnswer(rows, cautions);
    } catch (error) {
      if (signal.aborted) return;
      this.show([errorElement(error)], { "Try again": () => this.list.enqueue([this]) });
      this.hasFailed = true;
    }
  }

  showAnswer(rows, cautions) {
    const { facts, job } = this;
    const details = [
      ...facts.covariates.map((one, index) => `${one.title}: ${job.typed[index] || "not known"}`),
      ...job.masks.map((mask) => `Mask: ${mask.name}`),
    ];
    const sections = rows.map((row) =>
      make(
        "div",
        {},
        rows.length > 1 && make("h4", {}, row.path),
        answerElements(facts, row, cautions),
      ),
    );
    const used = details.length > 0 && make("p.small", {}, `Computed with ${details.join("; ")}.`);
    this.show([...sections, used], {
      "Show a heat map": (event) => this.addHeatMaps(sections, event.target),
      Print: () => this.print(),
    });
    this.rows = rows;
  }

  async addHeatMaps(sections, button) {
    if (button.ariaDisabled === "true") return;
    const { signal } = this.work;
    const text = button.textContent;
    // A button that is really disabled would lose the keyboard's focus.
    Object.assign(button, { ariaDisabled: "true", textContent: "Drawing the heat map…" });
    this.body.querySelector(".error")?.remove();
    try {
      const rows = await engine.heatMaps(this.job, signal);
      rows.forEach((row, index) => sections[index].append(heatMapElement(this.facts, row)));
      if (document.activeElement === button) button.nextSibling.focus({ preventScroll: true });
      button.remove();
    } catch (error) {
      if (!signal.aborted) this.body.append(errorElement(error));
      Object.assign(button, { ariaDisabled: "false", textContent: text });
    }
  }

  /** Print this answer alone. The browser's own command prints them all. */
  print() {
    const mark = (isOn) => {
      document.body.classList.toggle("printing-one", isOn);
      this.element.classList.toggle("printed", isOn);
    };
    mark(true);
    addEventListener("afterprint", () => mark(false), { once: true });
    window.print();
  }
}

function errorElement(error) {
  return make("p.error", {}, messageOf(error));
}

function messageOf(error) {
  if (error instanceof Problem) return error.message;
  if (["NotReadableError", "NotFoundError"].includes(error.name)) {
    return "The file could not be opened. If it was moved or changed, choose it again.";
  }
  return `Something went wrong in this page (${error.message ?? error}). Reload it and try again.`;
}

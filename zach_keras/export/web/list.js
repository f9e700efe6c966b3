// The list of answers, which works through its cards one at a time, and the page's controls.

class List {
  /** Every card, in the order in which the files were chosen. */
  cards = [];
  /** The cards that wait for their answer. The first is being worked on. */
  queue = [];
  /** How many cards were finished since the queue was last empty. */
  done = 0;
  isWorking = false;

  constructor(facts) {
    this.facts = facts;
  }

  add(files) {
    const jobs = jobsOf(this.facts, files, typedIn(byId("variables")));
    const cards = jobs.map((job) => new Card(this.facts, job, this));
    this.cards.push(...cards);
    byId("list").prepend(...cards.map((card) => card.element));
    for (const card of cards.filter((card) => !card.isComplete)) this.askForDetails(card);
    this.enqueue(cards.filter((card) => card.isComplete));
    if (!cards.length) this.update("There were no files in that.");
    byId("picker").scrollIntoView(); // The new cards are just below it.
  }

  askForDetails(card) {
    const unknown = this.facts.covariates.length ? " Leave out any that is not known." : "";
    card.showWaiting(`Check the details below, and choose “Get the answer”.${unknown}`);
  }

  /** Take back a card's answer, or its place in the queue, because its details were changed. */
  withdraw(card) {
    this.queue = this.queue.filter((other) => other !== card);
    this.askForDetails(card);
    this.update();
  }

  async enqueue(cards) {
    for (const card of cards.filter((card) => !this.queue.includes(card))) {
      card.showWaiting("Waiting…");
      this.queue.push(card);
    }
    this.update();
    if (this.isWorking) return;
    this.isWorking = true;
    for (this.done = 0; this.queue.length; this.done++) {
      this.update();
      const card = this.queue[0];
      await card.answer();
      // A card that was withdrawn meanwhile has left the queue, and may have joined it again.
      if (card.rows.length || card.hasFailed) {
        this.queue = this.queue.filter((other) => other !== card);
      }
      await breathe();
    }
    this.isWorking = false;
    this.update();
  }

  remove(cards, remark) {
    const gone = new Set(cards);
    for (const card of gone) {
      card.work.abort();
      card.element.remove();
    }
    this.cards = this.cards.filter((card) => !gone.has(card));
    this.queue = this.queue.filter((card) => !gone.has(card));
    this.update(remark);
    byId(this.cards.length || remark ? "results-heading" : "choose-files").focus();
  }

  stop() {
    this.remove(this.queue, `Stopped, with ${this.queue.length} left unread.`);
  }

  /** Bring the toolbar up to date. A remark stays there until there is new work. */
  update(remark) {
    const isBusy = this.queue.length > 0;
    this.remark = isBusy ? "" : (remark ?? this.remark);
    const rows = this.cards.flatMap((card) => card.rows);
    const failures = this.cards.filter((card) => card.hasFailed).length;
    const unfamiliar = rows.filter((row) => row.unfamiliar).length;
    const total = this.done + this.queue.length;
    const sentences = [
      this.remark,
      rows.length && `${counted(rows.length, "answer")}.`,
      unfamiliar && `${unfamiliar} unlike the training images.`,
      failures && `${failures} could not be read.`,
    ];
    byId("status").textContent = isBusy
      ? `Working on ${this.done + 1} of ${total}…`
      : sentences.filter((sentence) => sentence).join(" ");
    Object.assign(byId("progress"), { hidden: !isBusy, max: total || 1, value: this.done });
    byId("stop").hidden = !isBusy;
    byId("download").disabled = !rows.length;
    byId("results").hidden = !this.cards.length && !this.remark;
  }
}

function connectControls(facts) {
  const list = new List(facts);
  for (const id of ["files", "folder"]) {
    const input = byId(id);
    byId(`choose-${id}`).onclick = () => input.click();
    input.onchange = () => {
      const files = [...input.files].map((file) => ({
        name: file.webkitRelativePath || file.name,
        file,
      }));
      input.value = ""; // Otherwise the browser would ignore the same choice a second time.
      list.add(input.webkitdirectory ? tidied(files) : files);
    };
  }
  document.addEventListener("dragover", () => document.body.classList.add("dragging"));
  document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  document.addEventListener("drop", (event) => {
    document.body.classList.remove("dragging");
    droppedFiles(event.dataTransfer).then(
      (files) => list.add(files),
      () => list.update("That folder could not be opened. Try “Choose a folder”."),
    );
  });
  byId("stop").onclick = () => list.stop();
  byId("download").onclick = () => downloadCsv(facts, list.cards);
  byId("clear").onclick = () => list.remove(list.cards, "");
}

// The browser would otherwise leave this page, and its answers, to show a dropped file.
document.ondragover = document.ondrop = (event) => event.preventDefault();

try {
  const facts = await engine.facts();
  showAbout(facts);
  connectControls(facts);
  byId("privacy").textContent = engine.privacy;
  byId("picker").hidden = false;
  await engine.ready();
} catch (error) {
  Object.assign(byId("failure"), { hidden: false, textContent: messageOf(error) });
  byId("picker").hidden = true;
}

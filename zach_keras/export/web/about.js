// The top of the page: what the model is for, and the fields for the patient's details.

function showAbout(facts) {
  document.title = byId("title").textContent = facts.title;
  byId("description").textContent = facts.description;
  const paragraphs = (sentences) => sentences.map((sentence) => make("p", {}, sentence));
  const { sentences, cautions, tables } = facts.performance;
  const entries = [
    [
      facts.answers.heading,
      facts.classes.length > 0 &&
        make("ul.chips", {}, facts.classes.map((name) => make("li", {}, name))),
      facts.answers.sentence && make("p", {}, facts.answers.sentence),
    ],
    ["Files", ...paragraphs(facts.files)],
    [
      "How well it did",
      ...paragraphs(sentences),
      ...cautions.map((caution) => make("p.warning", {}, caution)),
      make(
        "details",
        {},
        make("summary", {}, "More on its scores, and how it decides"),
        tables.map(scoreTable),
        paragraphs(facts.rule),
      ),
    ],
  ];
  for (const [term, ...parts] of entries) {
    byId("about").append(make("dt", {}, term), make("dd", {}, parts));
  }
  byId("variables").append(...facts.covariates.map((one) => covariateField(one, "")));
  byId("variables").hidden = !facts.covariates.length;
}

function scoreTable([header, ...rows]) {
  const line = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  const table = make("table", {}, line("th", header), rows.map((row) => line("td", row)));
  return make("div.scroll", { tabIndex: 0 }, table);
}

const OTHER_CATEGORY = "(other)";

/** Make the labelled field of one covariate. An empty one means that the value is not known. */
function covariateField(covariate, value) {
  if (!covariate.levels) {
    const range = covariate.span && `Trained on about ${covariate.span.join(" to ")}`;
    const field = make("input", { type: "text", name: covariate.name, value, autocomplete: "off" });
    return make("label", {}, covariate.title, field, range && make("span.small", {}, range));
  }
  const options = [
    new Option("Not known", ""),
    ...covariate.levels.filter((level) => level).map((level) => new Option(level, level)),
    new Option("None of these", OTHER_CATEGORY),
  ];
  const field = make("select", { name: covariate.name }, options);
  field.value = value;
  return make("label", {}, covariate.title, field);
}

/** Read the covariates' fields inside an element, in the model's order. */
const typedIn = (element) =>
  [...element.querySelectorAll("select, input[type=text]")].map((field) => field.value.trim());

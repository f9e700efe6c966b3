// Showing one prediction. A row has the keys of the server's `POST /predict`.

/** An answer is shown as doubtful if the model gives it less than this probability. */
const CONFIDENT = 0.7;
const SHOWN_CLASSES = 8;

function percent(probability) {
  if (probability > 0.999) return "> 99.9%";
  return probability < 0.001 ? "< 0.1%" : `${(100 * probability).toFixed(1)}%`;
}

const figure = (number) => String(Number(number.toPrecision(4)));

/** Make the elements of a row. Whatever speaks against the answer comes before it. */
function answerElements(facts, row, cautions) {
  const reading = row.probabilities ? classReading(facts, row) : numberReading(facts, row);
  const tag = row.unfamiliar ? "Do not rely on this answer" : reading.isDoubtful && "Uncertain";
  const picture = make("img", { src: row.picture, alt: "The image that was read" });
  const text = make("div", {}, tag && make("p.tag", {}, tag), reading.elements);
  return [
    row.unfamiliar && unfamiliarWarning(row.reason),
    ...cautions.map((caution) => make("p.warning", {}, caution)),
    make(tag ? "div.answer.doubtful" : "div.answer", {}, picture, text),
  ];
}

function unfamiliarWarning(reason) {
  return make(
    "p.warning",
    {},
    make("strong", {}, "This image is unlike those that the model was trained on."),
    reason && `How it differs: ${reason}. `,
    "Check that it is the right kind of image. The model answers for any picture at all.",
  );
}

function numberReading(facts, row) {
  const interval =
    row.low === null
      ? "The model has no interval, so it cannot say how far off this may be."
      : `${facts.answers.interval}: ${figure(row.low)} to ${figure(row.high)}`;
  return { elements: [make("p.verdict", {}, figure(row.value)), make("p", {}, interval)] };
}

/** Say which classes a row's label names. A label of findings joins them with "|". */
function calledClasses(facts, row) {
  const called = facts.answers.several ? row.label.split("|") : [row.label];
  return facts.classes.map((name) => called.includes(name));
}

function classReading(facts, row) {
  const called = calledClasses(facts, row);
  const classes = facts.classes
    .map((name, index) => ({ name, isCalled: called[index], risk: row.probabilities[index] }))
    .sort((first, second) => second.risk - first.risk);
  const chosen = classes.filter((one) => one.isCalled);
  const others = classes.filter((one) => !one.isCalled);
  const verdict = chosen.map((one) =>
    make("p.verdict", {}, one.name, " ", make("span.share", {}, percent(one.risk))),
  );
  const isOutranked = chosen.some((one) => others.some((other) => other.risk > one.risk));
  const rest = classes.slice(SHOWN_CLASSES);
  return {
    isDoubtful:
      chosen.some((one) => one.risk < CONFIDENT) || others.some((one) => 1 - one.risk < CONFIDENT),
    elements: [
      ...(verdict.length ? verdict : [make("p.verdict", {}, "No finding")]),
      isOutranked &&
        make("p.small", {}, "The model's rule gives this answer, although another is more probable."),
      bars(classes.slice(0, SHOWN_CLASSES)),
      rest.length > 0 && make("details", {}, make("summary", {}, `${rest.length} more`), bars(rest)),
    ],
  };
}

function bars(classes) {
  const line = ({ name, isCalled, risk }) => {
    const bar = make("span.bar");
    bar.style.width = `${100 * risk}%`;
    const cells = [make("span", {}, name), make("span.track", {}, bar)];
    return make(isCalled ? "li.called" : "li", {}, cells, make("span.share", {}, percent(risk)));
  };
  return make("ol.bars", { ariaLabel: "Probabilities" }, classes.map(line));
}

function heatMapElement(facts, row) {
  const subject = facts.classes.length ? `the answer “${row.heat_map_class}”` : "the value";
  const caption =
    `The brighter a region, the more it counted towards ${subject}. ` +
    "A heat map shows where the model looked. It does not outline a lesion.";
  const image = make("img", { src: row.heat_map, alt: "The image beside its heat map" });
  return make("figure", {}, image, make("figcaption.small", {}, caption));
}

// The engine of an exported page: it runs the model's ONNX graph in this browser.

const bytesOf = (base64) => {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
};

async function gunzipped(base64) {
  const stream = new Blob([bytesOf(base64)]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Start ONNX Runtime, and return a function from an input and covariates' codes to a row. */
async function startModel() {
  const { facts, decoding, runtime } = embedded;
  const script = new Blob([await gunzipped(runtime.script)], { type: "text/javascript" });
  const ort = await import(URL.createObjectURL(script));
  // A file:// page can have no threads. The runtime wants a path, although it is given the bytes.
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmBinary = await gunzipped(runtime.binary);
  ort.env.wasm.wasmPaths = { wasm: "unused.wasm" };
  const session = await ort.InferenceSession.create(await gunzipped(embedded.graph));
  let turn = Promise.resolve();
  return async (values, codes) => {
    const inputs = { images: new ort.Tensor(values, [1, ...decoding.shape]) };
    facts.covariates.forEach(({ input }, index) => {
      inputs[input] = new ort.Tensor(Float32Array.of(codes[index]), [1]);
    });
    // A session runs one request at a time, and a heat map may be asked for during other work.
    const running = turn.then(() => session.run(inputs));
    turn = running.catch(() => {});
    return rowOf(facts, await running);
  };
}

/** Turn the graph's outputs for one image into a row, as the server would send it. */
function rowOf(facts, outputs) {
  const first = (name) => (Number.isNaN(outputs[name].data[0]) ? null : outputs[name].data[0]);
  const unfamiliar = outputs.unfamiliar && Boolean(first("unfamiliar"));
  if (!outputs.probabilities) {
    return { value: first("value"), low: first("low"), high: first("high"), unfamiliar };
  }
  const chosen = outputs.class_index.data;
  const isCalled = (_, index) => (facts.answers.several ? chosen[index] : chosen[0] === index);
  const label = facts.classes.filter(isCalled).join("|");
  return { label, probabilities: [...outputs.probabilities.data], unfamiliar };
}

async function readFile(file) {
  const image = await decoded(file, embedded.pixel_limit);
  try {
    return { ...modelInput(image, embedded.decoding), picture: pictureOf(image) };
  } finally {
    image.close();
  }
}

const codesOf = (typed) =>
  embedded.facts.covariates.map((covariate, index) => covariateCode(covariate, typed[index]));

/**
 * Start the model, and check it on an image whose outputs were stored at export. A browser that
 * scrambles a canvas against tracking would otherwise give wrong answers in silence.
 */
async function checkedModel() {
  const run = await startModel().catch((error) => {
    throw new Problem(
      `This browser cannot run the model (${error.message ?? error}). ` +
        "Open the file in a recent Chrome or Edge.",
    );
  });
  const { image, outputs, tolerance } = embedded.check;
  const { values } = await readFile(new Blob([bytesOf(image)]));
  const row = await run(values, codesOf(embedded.facts.covariates.map(() => "")));
  const found = row.probabilities ?? [row.value];
  if (!outputs.every((expected, index) => Math.abs(found[index] - expected) <= tolerance)) {
    throw new Problem(
      "This browser gave a wrong answer for the page's test image, so the page will not use it. " +
        "Turn off its protection against fingerprinting, or open the file in another browser.",
    );
  }
  return run;
}

/** Choose what a heat map explains: the value, or the most probable class that was called. */
function explained(facts, row) {
  if (!row.probabilities) return { evidence: (other) => other.value, relevance: Math.abs };
  const ranks = calledClasses(facts, row).map((is, index) => is + row.probabilities[index]);
  const column = ranks.indexOf(Math.max(...ranks));
  const logOdds = ({ probabilities }) => {
    // The other classes are summed, since 1 - p is lost to rounding near 1.
    const others = probabilities.reduce((sum, p, index) => (index === column ? sum : sum + p), 0);
    const rest = facts.answers.several ? 1 - probabilities[column] + 1e-7 : others;
    return Math.log(probabilities[column] + 1e-30) - Math.log(rest + 1e-30);
  };
  return { name: facts.classes[column], evidence: logOdds, relevance: (fall) => Math.max(fall, 0) };
}

const engine = {
  privacy: "The model runs inside this page. No image leaves this computer.",

  async facts() {
    return embedded.facts;
  },

  ready() {
    return (this.model ??= checkedModel());
  },

  async answer({ files, typed }) {
    const codes = codesOf(typed);
    const run = await this.ready();
    const { values, isTransparent, picture } = await readFile(files[0].file);
    const row = { ...(await run(values, codes)), picture: picture.toDataURL("image/jpeg", 0.9) };
    const cautions = [
      isTransparent && "This image has transparent parts, which were read as black.",
      ...embedded.facts.covariates.map((one, n) => covariateCaution(one, typed[n], codes[n])),
    ];
    return { rows: [row], cautions: cautions.filter((caution) => caution) };
  },

  async heatMaps({ files, typed }, signal) {
    const [run, codes] = [await this.ready(), codesOf(typed)];
    const { values, picture } = await readFile(files[0].file);
    const { name, evidence, relevance } = explained(embedded.facts, await run(values, codes));
    const falls = await occlusionFalls(values, embedded.decoding.shape, async (hidden) => {
      await breathe();
      signal.throwIfAborted();
      return evidence(await run(hidden, codes));
    });
    const heat = falls.map((fall) => relevance(fall));
    return [{ heat_map: heatPicture(picture, heat, embedded.decoding), heat_map_class: name }];
  },
};

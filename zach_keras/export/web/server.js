// The engine of the page of `zach-keras serve`: it sends each job to the server.

let token = "";

async function ask(path, options) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let reply, body;
  try {
    reply = await fetch(path, { ...options, headers });
    body = reply.status === 413 ? null : await reply.json();
  } catch {
    throw new Problem(
      "The server could not be reached. Check that it is still running, and try again.",
    );
  }
  if (reply.ok) return body;
  const messages = {
    400: body?.error,
    401: "The server did not accept the access token.",
    413: "This is too large to send to the server.",
  };
  throw new Problem(messages[reply.status] ?? "The server failed. Tell the person who runs it.");
}

/** Ask the reader for the token until the server accepts one, and return the model's facts. */
function signIn() {
  const form = byId("sign-in");
  form.hidden = false;
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      // A header carries bytes, and the server compares those of UTF-8.
      token = String.fromCharCode(...new TextEncoder().encode(byId("token").value.trim()));
      try {
        resolve(await ask("about"));
        form.hidden = byId("failure").hidden = true;
      } catch (error) {
        Object.assign(byId("failure"), { hidden: false, textContent: error.message });
      }
    };
  });
}

async function predict(job, query, signal) {
  const { covariates, mask } = embedded.facts;
  const body = new FormData();
  // A file that cannot be read would otherwise look like a server that is down.
  await Promise.all(job.files.map(({ file }) => file.slice(0, 1).arrayBuffer()));
  for (const { name, file } of job.files) body.append("files", file, name);
  for (const file of job.masks) body.append(mask, file);
  covariates.forEach((covariate, index) => body.append(covariate.name, job.typed[index]));
  return ask(`predict?${query}=true`, { method: "POST", body, signal });
}

const engine = {
  privacy: "Images go to the server that shows this page, which keeps none of them.",

  async facts() {
    return (embedded.facts ??= await signIn());
  },

  async ready() {},

  async answer(job, signal) {
    const { predictions, cautions } = await predict(job, "picture", signal);
    return { rows: predictions, cautions };
  },

  async heatMaps(job, signal) {
    return (await predict(job, "heat_map", signal)).predictions;
  },
};

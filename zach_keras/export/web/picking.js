// From what is picked or dropped to jobs. A job holds the files of one request for an answer.

const LITTER = /(^|\/)(\.|__MACOSX\/|(thumbs\.db|desktop\.ini|dicomdir)$)/i;

/** List what was dropped as {name, file}, with all that lies in dropped folders. */
async function droppedFiles(transfer) {
  // The browser empties the transfer at the first await, so every item is opened before that.
  const lists = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      const file = item.getAsFile();
      if (!entry?.isDirectory) return [{ name: file.name, file }];
      // Chrome lets a file:// page read a folder only by its handle, which other browsers lack.
      const handle = item.getAsFileSystemHandle?.();
      return (handle ? handle.then(filesOfHandle) : filesBelow(entry)).then(tidied);
    });
  return (await Promise.all(lists)).flat();
}

async function filesOfHandle(handle, name = handle.name) {
  if (handle.kind === "file") return [{ name, file: await handle.getFile() }];
  const found = [];
  for await (const inner of handle.values()) {
    found.push(await filesOfHandle(inner, `${name}/${inner.name}`));
  }
  return found.flat();
}

async function filesBelow(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ name: entry.fullPath.slice(1), file }];
  }
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    // Each call gives only some of the entries, and none once all were given.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(filesBelow))));
  }
}

/** Sort a folder's files by name, and leave out those that the system hides there. */
function tidied(files) {
  const order = new Intl.Collator(undefined, { numeric: true });
  return files
    .filter(({ name }) => !LITTER.test(name.slice(name.indexOf("/"))))
    .sort((first, second) => order.compare(first.name, second.name));
}

/** Make a job of each file, or of each folder's files if the model takes a case or a series. */
function jobsOf(facts, files, typed) {
  const groups = new Map();
  for (const one of files) {
    const isWhole = facts.whole_suffixes.some((end) => one.name.toLowerCase().endsWith(end));
    const key = facts.joins_folders && !isWhole ? one.name.replace(/\/?[^/]*$/, "") : one;
    groups.set(key, [...(groups.get(key) ?? []), one]);
  }
  return [...groups].map(([folder, members]) => {
    const first = members[0].name;
    const name = members.length === 1 ? first : folder || `${first} and ${members.length - 1} more`;
    return { name, files: members, typed, masks: [] };
  });
}

// Sends dropped or picked files in pieces, so that size is no limit and an interruption resumes.
{
  const { api, element, on, commands, showError, sleep } = wattline;
  const PIECE_BYTES = 8 * 2 ** 20;
  const RETRIES = 30;
  // Model weights are left out of a folder, as in wattline/recorder/files.py.
  const WEIGHTS =
    /\.(bin|ckpt|distcp|ggml|gguf|h5|keras|msgpack|onnx|pd(iparams|model|opt|params)|pth?|safetensors|tflite|data-\d+-of-\d+)$/i;
  const HIDDEN = /(^|\/)(\.(?!hydra\/config\.yaml$)|__pycache__|__MACOSX|Icon\r)/;
  const isLog = (path) => !path.includes("/") || !(WEIGHTS.test(path) || HIDDEN.test(path));
  const MAY_HOLD_RUNS = /\/|\.(zip|tar|tgz|tar\.\w+|db|sqlite3?)$|emissions.*\.csv$/i;
  const TYPING_MS = 300; // the preview waits this long for the next key
  const pageProject = () => wattline.params().get("project");
  let underWay = null;

  function report(text, fraction = 0) {
    document.getElementById("upload-text").textContent = text;
    document.getElementById("upload-bar").value = fraction;
  }
  const size = (bytes) =>
    bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(2)} GiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;

  // Tries again while the server cannot be reached; a refusal is final.
  async function withRetries(request, signal) {
    for (let attempt = 0; ; attempt++) {
      try {
        return await request();
      } catch (error) {
        const temporary = error.status === undefined || [502, 503, 504].includes(error.status);
        if (signal.aborted || !temporary || attempt === RETRIES) throw error;
        report("The connection is lost. Trying again…");
        await sleep(Math.min(300 * 2 ** attempt, 4000));
      }
    }
  }

  // Starts an upload, or resumes it if the same files are dropped again after the tab was closed.
  async function begin(files, run, call) {
    const described = [...files].map(([path, file]) => [path, file.size, file.lastModified]);
    const [mark, earlier] = [JSON.stringify([run, described]), JSON.parse(localStorage.upload ?? "{}")];
    const held = earlier.mark === mark && (await call("GET", `uploads/${earlier.id}`).catch(() => null));
    if (held) return { id: earlier.id, sizes: held.sizes };
    const request = { name: null, run: run || undefined, files: Object.fromEntries(described), may_split: !run };
    const { id } = await call("POST", "uploads", request);
    localStorage.upload = JSON.stringify({ id, mark });
    return { id, sizes: {} };
  }

  async function send(files, { id, sizes }, call) {
    const total = [...files.values()].reduce((sum, file) => sum + file.size, 0);
    let before = 0;
    for (const [path, file] of files) {
      const address = `uploads/${id}/files/${path.split("/").map(encodeURIComponent).join("/")}`;
      let offset = Object.hasOwn(sizes, path) ? sizes[path] : undefined;
      while (offset === undefined || offset < file.size) {
        const at = offset ?? 0;
        report(`Uploading ${path}: ${size(before + at)} of ${size(total)}`, (before + at) / (total || 1));
        const piece = new Blob([await file.slice(at, at + PIECE_BYTES).arrayBuffer()]);
        const moved = (error) => (error.status === 409 ? error.answer : Promise.reject(error));
        offset = (await call("PUT", `${address}?offset=${at}`, piece).catch(moved)).size;
      }
      before += file.size;
    }
  }

  const part = (selector) => document.querySelector(`#many-runs ${selector}`);
  const counted = (count, what) => `${count.toLocaleString("en")} ${what}${count === 1 ? "" : "s"}`;
  // A line that opens to show its files.
  function fileList(title, remark, files) {
    const line = element("summary", "", title, element("span", "hint", remark));
    return element("details", "", line, element("div", "hint", files.join("\n")));
  }

  // Draws the server's answer to GET uploads/ID/runs.
  function showPreview({ runs, left_out, replaced, projects, same_name, untimed, interval_s }) {
    const all = counted(runs.length, "run");
    const stored = runs.filter((run) => run.stored).length;
    const left = Object.entries(left_out).map(([file, why]) => `${file}: ${why}`);
    part("h2").textContent = `This looks like ${all}`;
    part("#drop-summary").textContent = [
      stored && `You have dropped this folder before. This updates ${counted(stored, "run")} and adds ${runs.length - stored}.`,
      replaced.length && `It deletes ${counted(replaced.length, "run")} whose files were grouped otherwise.`,
      !runs.length && "No log matches the layout.",
    ].filter(Boolean).join(" ");
    const lists = runs.map(({ name, settings, files }) => {
      const stated = Object.entries(settings).map((pair) => pair.join("="));
      return fileList(name, [counted(files.length, "file"), ...stated].join(" · "), files);
    });
    if (left.length) lists.unshift(fileList("Left out", `${counted(left.length, "file")}, kept under Files`, left));
    part("#drop-runs").replaceChildren(element("div", "", lists));
    part("#drop-interval").hidden = !untimed;
    part("[name=interval_s]").placeholder = interval_s ?? "";
    part("[name=project]").placeholder = projects.join(", ");
    part("#drop-question").textContent = `The project “${same_name}” has another folder's runs. Is this the same project?`;
    part("#drop-question").hidden = !same_name;
    // A folder on a project's page may be the next, unrelated sweep, so joining is only offered.
    const offered = same_name ?? (stored || projects.includes(pageProject()) ? null : pageProject());
    Object.assign(part("[data-answer=same]"), { hidden: !offered, value: offered });
    part("[data-answer=same]").textContent = `${same_name ? "Yes, add" : "Add"} to “${offered}”`;
    part("[data-answer=many]").textContent = same_name ? "No, make a new project" : `Open as ${all}`;
    part("[data-answer=many]").disabled = !runs.length;
  }

  // Resolves to the query with which to store the runs, or to null if the files are to be one run.
  // Closing the dialog cancels the upload.
  function askAbout(preview, previewOf) {
    const dialog = document.getElementById("many-runs");
    const answers = new URLSearchParams(); // only what the user has typed
    let timer;
    dialog.oninput = ({ target }) => {
      answers.set(target.name, target.value);
      const asked = String(answers);
      clearTimeout(timer);
      timer = setTimeout(async () => {
        const found = await previewOf(asked).catch((error) => error);
        if (!dialog.open || asked !== String(answers)) return;
        showError(found.message);
        if (found.runs) showPreview(found);
        else part("[data-answer=many]").disabled = true;
      }, TYPING_MS);
    };
    for (const field of dialog.querySelectorAll("[name]")) field.value = "";
    part("[name=layout]").value = preview.layout.join("\n");
    part("#drop-layout").open = preview.layout.length > 0;
    showPreview(preview);
    report("");
    dialog.returnValue = "";
    dialog.showModal();
    part("[data-answer=many]").focus();
    return new Promise((resolve, reject) => {
      dialog.onclose = () => {
        if (dialog.returnValue === "same") answers.set("project", part("[data-answer=same]").value);
        if (dialog.returnValue) return resolve(dialog.returnValue === "one" ? null : String(answers));
        underWay.abort();
        reject(new Error("cancelled"));
      };
    });
  }
  on("click", "[data-answer]", (button) => button.closest("dialog").close(button.dataset.answer));

  // Stores what was sent, and returns the path of its page. That page shows the reading's progress.
  async function store(id, files, run, call) {
    // One plain file is one run, and a large one should not wait to be told so.
    if (!run && (files.size > 1 || MAY_HOLD_RUNS.test([...files.keys()][0]))) {
      report("Looking for runs…", 1);
      const previewOf = (query) => call("GET", `uploads/${id}/runs?${query}`);
      const preview = await previewOf("");
      const query = preview.answer ? { many: "", one: null }[preview.answer] : await askAbout(preview, previewOf);
      report("Storing the runs…", 1);
      if (query !== null) return (await call("POST", `uploads/${id}/runs?${query}`)).page;
    }
    report("Storing the files…", 1);
    const stored = await call("POST", `uploads/${id}/commit`);
    // One run that is dropped on a project's page joins that project.
    if (pageProject() && !run) await call("POST", `runs/${stored.id}/labels`, { project: pageProject() });
    return `runs/${stored.id}`;
  }

  async function upload(found) {
    const files = new Map();
    for (const [path, file] of found.filter(([path]) => isLog(path))) {
      const usable = path.replace(/\p{Cc}/gu, "_");
      let name = usable;
      for (let number = 2; files.has(name); number++)
        name = usable.replace(/^[^./]*/, `$& (${number})`);
      files.set(name, file);
    }
    if (underWay) return showError("Wait for the upload under way, or cancel it.");
    if (!files.size) return showError("There are no logs in that folder.");
    const run = document.querySelector("[data-drop]")?.dataset.drop;
    const { signal } = (underWay = new AbortController());
    // A POST is never cancelled midway, or we could not tell what it has stored.
    const call = (method, path, body) =>
      withRetries(() => api(method, path, body, method === "POST" ? null : signal), signal);
    let begun;
    showError();
    try {
      report("Starting the upload…");
      begun = await begin(files, run, call);
      await send(files, begun, call);
      const page = await store(begun.id, files, run, call);
      delete localStorage.upload;
      underWay = null;
      if (run) location.reload();
      else location.assign(wattline.prefix + page);
    } catch (error) {
      report("");
      underWay = null;
      const stopped = `The upload stopped (${error.message}). Drop the same files to resume.`;
      if (!signal.aborted) return showError(error.status ? error.message : stopped);
      delete localStorage.upload;
      if (begun) await api("DELETE", `uploads/${begun.id}`).catch((failure) => showError(failure.message));
    }
  }

  async function filesOf(entry) {
    const ask = (method, source) =>
      new Promise((resolve, reject) => source[method](resolve, reject));
    if (entry.isFile) return [[entry.fullPath.slice(1), await ask("file", entry)]];
    const reader = entry.createReader();
    const found = [];
    // A folder is listed a hundred entries at a time.
    for (let batch; (batch = await ask("readEntries", reader)).length;) {
      for (const child of batch)
        if (!child.name.startsWith(".") || child.name === ".hydra") found.push(...(await filesOf(child)));
    }
    return found;
  }

  commands["pick-files"] = () => document.getElementById("pick-files").click();
  commands["pick-folder"] = () => document.getElementById("pick-folder").click();
  commands.cancel = () => underWay?.abort();
  on("change", "input[type=file]", (picker) => {
    const picked = [...picker.files].map((file) => [file.webkitRelativePath || file.name, file]);
    picker.value = "";
    if (picked.length) upload(picked);
  });

  const accepts = (event) =>
    document.querySelector("[data-drop]") && event.dataTransfer.types.includes("Files");
  const highlight = (wanted) => document.body.classList.toggle("dropping", wanted);
  document.addEventListener("dragover", (event) => {
    if (!accepts(event)) return;
    event.preventDefault();
    highlight(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
  document.addEventListener("drop", async (event) => {
    highlight(false);
    if (!accepts(event)) return;
    event.preventDefault();
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    const lists = found.map(([entry, file]) => (entry ? filesOf(entry) : [[file.name, file]]));
    upload((await Promise.all(lists)).flat());
  });
  addEventListener("beforeunload", (event) => underWay && event.preventDefault());
}

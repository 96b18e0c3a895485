// What the other scripts share. Dash loads them in the order of their names.
window.wattline = {
  config: JSON.parse(document.getElementById("_dash-config").textContent),
  params: () => new URLSearchParams(location.search),
  commands: {}, // by a button's data-command
  openers: {}, // by the id of the dialog that they prepare

  // Sets one of the signals of components/shell.py, so that its callbacks run.
  signal(name, data = Math.random()) {
    window.dash_clientside.set_props(name, { data });
  },

  // Listens on the document, since Dash can replace any element at any time.
  on(type, selector, handle, options) {
    const listener = (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    };
    document.addEventListener(type, listener, options);
  },

  // Shows an error, in the open dialog if there is one. Without text, it clears the error.
  // That a change was not saved stays in view until the user goes on: see `notSaved`.
  showError(text = wattline.unsaved ?? "") {
    const place = document.querySelector("dialog[open] .complaint") ?? document.getElementById("trouble");
    for (const each of document.querySelectorAll(".complaint")) each.textContent = each === place ? text : "";
  },

  // Says why a change was not saved, and has the controls that save themselves show what is stored.
  notSaved(why) {
    for (const form of document.querySelectorAll(".sending")) {
      form.classList.remove("sending");
      if (form.querySelector("[data-submit]")) form.reset();
    }
    wattline.showError((wattline.unsaved = why));
  },

  // Says why the server refused a request, in words for a person at a page.
  refusal(status, answer) {
    if (wattline.address().path.startsWith("s/") && [401, 403].includes(status)) {
      return "This link no longer works: it has expired or was revoked. Ask its sender for a new one.";
    }
    if (status === 401) return "You are signed out. Reload the page to enter the token again.";
    return answer.error ?? `The server answered ${status}. Reload the page to try again.`;
  },

  // Calls the API. An answer other than a success is thrown, with its status and body.
  async api(method, path, body, abortSignal) {
    const json = body && !(body instanceof Blob);
    const response = await fetch(`${wattline.prefix}api/${path}`, {
      method,
      signal: abortSignal,
      body: json ? JSON.stringify(body) : body,
      headers: json ? { "Content-Type": "application/json" } : {},
    });
    const answer = await response.json().catch(() => ({}));
    if (response.ok) return answer;
    const error = new Error(wattline.refusal(response.status, answer));
    throw Object.assign(error, { status: response.status, answer });
  },

  // Dash calls this after each callback. It would show no error itself, and the page would wait.
  async reportFailure(callback, { error }) {
    if (callback.clientside_function || !(error || wattline.failing)) return;
    wattline.failing = Boolean(error);
    if (!error) return wattline.showError();
    document.querySelector(".busy")?.classList.remove("busy");
    const answer = error.status && !error.bodyUsed ? await error.clone().json().catch(() => ({})) : {};
    const why = error.status ? wattline.refusal(error.status, answer) : "The connection to the server is lost. Try again in a moment.";
    if (callback.output.includes("outcome.data")) wattline.notSaved(`Your change was not saved. ${why}`);
    else wattline.showError(wattline.unsaved || why);
  },

  // Returns a copy of a figure with the light or the dark colour of each pair: see chart/palette.py.
  themed: (figure, dark = wattline.isDark()) =>
    JSON.parse(JSON.stringify(figure).replace(/light-dark\(([#\w(),.]+), ([#\w(),.]+)\)/g, dark ? "$2" : "$1")),

  savePicture(figure, filename, format) {
    const { width = 760, height = 480 } = figure.layout;
    // A picture is for a paper, so it is always light.
    const options = { width, height, format, filename, scale: format === "png" ? 3 : 1 };
    Plotly.downloadImage(wattline.themed(figure, false), options);
  },

  element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children.flat().filter(Boolean));
    return made;
  },

  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
};

wattline.prefix = wattline.config.requests_pathname_prefix;
window.dash_clientside = { ...window.dash_clientside, wattline: {} };

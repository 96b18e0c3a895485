// What the other scripts share. Dash loads them in the order of their names.
window.wattline = {
  config: JSON.parse(document.getElementById("_dash-config").textContent),
  get prefix() {
    return this.config.requests_pathname_prefix;
  },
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
  showError(text = "") {
    document.querySelectorAll(".complaint").forEach((old) => old.remove());
    const dialog = document.querySelector("dialog[open]");
    document.getElementById("trouble").textContent = dialog ? "" : text;
    if (dialog && text) {
      const line = Object.assign(document.createElement("p"), { textContent: text, role: "alert" });
      line.className = "complaint";
      dialog.append(line);
    }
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
    for (const waiting of document.querySelectorAll(".busy, .sending")) {
      waiting.classList.remove("busy", "sending");
    }
    if (!error.status) return wattline.showError("The connection to the server is lost. Try again in a moment.");
    const answer = error.bodyUsed ? {} : await error.clone().json().catch(() => ({}));
    wattline.showError(wattline.refusal(error.status, answer));
  },

  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
};

window.dash_clientside = { ...window.dash_clientside, wattline: {} };

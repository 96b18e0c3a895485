// Buttons, menus, dialogs, the theme, and forms that change something (components/actions.py).
{
  const { on, signal, commands, openers, showError } = wattline;
  const root = document.documentElement;
  const systemDark = matchMedia("(prefers-color-scheme: dark)");

  const clearError = () => showError((wattline.unsaved = ""));

  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  wattline.isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemDark.matches);
  const themeChanged = () => document.dispatchEvent(new Event("wattline-theme"));
  systemDark.addEventListener("change", themeChanged);
  commands.theme = () => {
    localStorage.theme = root.dataset.theme = wattline.isDark() ? "light" : "dark";
    themeChanged();
  };

  wattline.openDialog = (id, button) => {
    const dialog = document.getElementById(id);
    if (!dialog || dialog.open) return;
    clearError();
    openers[id]?.(dialog, button);
    dialog.showModal();
    const first = dialog.querySelector("input[type=text], input[type=number]");
    first?.focus();
    first?.select();
    if (button?.dataset.section) document.getElementById(button.dataset.section).scrollIntoView();
  };
  on("click", "[data-open]", (button) => wattline.openDialog(button.dataset.open, button));
  on("click", "[data-close]", (button) => button.closest("dialog").close());
  on("click", "[data-command]", (button) => commands[button.dataset.command](button));
  on("click", "#trouble", clearError);
  on("click", "a[data-with-view]", (link) => {
    link.search = [location.search, link.dataset.withView].filter(Boolean).join("&");
  });

  openers.rename = (dialog, button) => {
    for (const field of dialog.querySelectorAll("[name]"))
      field.value = button.dataset[field.name] ?? field.value;
  };

  // The field holds only a link that was just made: an earlier one would open another view.
  openers.share = () => showLink("", "");
  function showLink(address, status) {
    document.getElementById("share-address").value = address;
    document.getElementById("share-status").textContent = status;
    document.getElementById("share").classList.toggle("no-link", !address);
  }

  function closeMenus(keep) {
    for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu === keep;
  }
  document.addEventListener("click", ({ target }) => {
    closeMenus(target.closest(".sheet .button") ? null : target.closest("details.menu"));
  });
  document.addEventListener("keydown", ({ key, target }) => {
    if (key !== "Escape") return;
    target.closest("details.menu")?.querySelector("summary").focus();
    closeMenus();
  });

  // The clipboard API exists only on HTTPS and localhost; a selected field can be copied anywhere.
  commands.copy = (_button, what = "Link") => {
    const field = document.getElementById("share-address");
    field.focus();
    field.select();
    const status = document.execCommand("copy") ? `${what} copied.` : "Press Ctrl+C to copy it.";
    document.getElementById("share-status").textContent = status;
  };
  function offerLink(address, what) {
    wattline.openDialog("share");
    showLink(address, "Revoked. That link no longer opens.");
    if (address) commands.copy(null, what);
  }
  commands["copy-address"] = () => offerLink(location.href, "Link to this view");

  on("submit", "form[data-action]", (form, event) => {
    event.preventDefault();
    if (form.classList.contains("sending")) return;
    const fields = { query: [location.search.slice(1)] };
    for (const [name, value] of new FormData(form)) (fields[name] ??= []).push(value);
    clearError();
    form.classList.add("sending");
    signal("action", { name: form.dataset.action, fields, at: Math.random() });
  });
  on("change", "[data-submit]", (control) => {
    control.form.classList.remove("sending"); // arrow keys change a list faster than it is stored
    control.form.requestSubmit();
  });

  // Sends a form again once the user has agreed to what the server asked about it.
  function askFirst([text, yes], { name, fields }) {
    const dialog = document.getElementById("confirm");
    const agree = dialog.querySelector("[data-agree]");
    [dialog.querySelector("p").textContent, agree.textContent] = [text, yes];
    agree.onclick = () => signal("action", { name, fields: { ...fields, agreed: [text] }, at: Math.random() });
    wattline.openDialog("confirm");
  }

  dash_clientside.wattline.settle = (outcome) => {
    if (outcome.error) return wattline.notSaved(outcome.error);
    document.querySelectorAll(".sending").forEach((form) => form.classList.remove("sending"));
    if (outcome.question) return askFirst(outcome.question, outcome.about);
    if (outcome.go) return location.assign(outcome.go);
    if (outcome.copy !== null) return offerLink(outcome.copy, "Read-only link");
    if (outcome.keep_open) return;
    document.querySelector("dialog[open]")?.close();
    wattline.setView(outcome.view);
    if (outcome.reload) return signal("address", wattline.address());
    for (const name of ["revision", "digest", "outline"]) signal(name);
  };

  // The tab's title follows the page's, which a callback may change at any time.
  new MutationObserver(() => {
    const title = document.querySelector("[data-title]")?.dataset.title;
    if (title) document.title = `${title} · Wattline`;
  }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-title"] });
}

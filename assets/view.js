// The address bar holds the view. Controls and links change it, and callbacks follow it.
{
  const { on, signal, commands } = wattline;
  const CHART = ["x", "from", "to", "last", "row", "smooth", "log", "logx", "gpu", "sum"];
  const CONTROLS = CHART.filter((name) => name !== "from" && name !== "to");
  CHART.push("q", "metric", "group", "by"); // they choose the workspace's curves
  const LISTS = ["tab", "page", "q", "sort", "undo", "list", "gpu", "base", "metric", "target"];
  LISTS.push("check", "edit", "kinds"); // of the card that shows how a log is read
  LISTS.push("file", "top", "line", "find", "at", "value", "of"); // of single tabs
  LISTS.push("group", "by", "open", "col", "figure", "setting"); // of the workspace
  const params = () => new URLSearchParams(location.search);
  const part = (names, query = params()) => JSON.stringify(names.map((name) => query.getAll(name)));
  wattline.chartPart = (query) => part(CHART, new URLSearchParams(query));
  const parts = () => ({
    view: part(CHART),
    lists: part(LISTS),
    gpus: part(["gpu"]),
    controls: part(CONTROLS),
  });
  const BURST_MS = 400;
  let zoomedAt = -Infinity;
  let shown = parts();

  // `changes` maps a name to its value, a list of values, or null for the default.
  wattline.queryWith = (changes) => {
    const next = params();
    for (const [name, value] of Object.entries(changes)) {
      next.delete(name);
      for (const each of [value ?? []].flat()) next.append(name, each);
    }
    return next.toString();
  };

  wattline.setView = (changes) => {
    const before = parts();
    const next = new URLSearchParams(wattline.queryWith(changes));
    // Each zoom is a step for Back, but a burst of wheel turns or key presses is only one.
    const zooms = ["from", "to"].some((name) => next.get(name) !== params().get(name));
    const isStep = zooms && performance.now() - zoomedAt > BURST_MS;
    if (zooms) zoomedAt = performance.now();
    const address = location.pathname + (next.size ? `?${next}` : "");
    history[isStep ? "pushState" : "replaceState"](null, "", address);
    follow(before);
  };

  addEventListener("popstate", () => {
    const before = shown;
    zoomedAt = -Infinity;
    // The controls' defaults are known only to the server.
    if (parts().controls === before.controls) follow(before);
    else location.reload();
  });

  let signalled = params().toString();
  wattline.signalQuery = () => {
    if (signalled !== params().toString()) signal("query", (signalled = params().toString()));
  };

  // Tells the panels what has changed in the address.
  function follow(before) {
    shown = parts();
    // Each signal has Dash look over the whole page. So after a mere zoom, the query is only
    // sent on once the chart is painted, by assets/drawing.js.
    const sameButForRange = ["lists", "controls"].every((name) => shown[name] === before[name]);
    if (!sameButForRange || shown.view === before.view) wattline.signalQuery();
    if (part(LISTS) !== before.lists) signal("lists", part(LISTS));
    if (part(CHART) !== before.view) wattline.redraw();
    if (part(["gpu"]) !== before.gpus) signal("digest");
    markView();
  }

  function markView() {
    document.body.classList.toggle("zoomed", params().has("from"));
    document.body.classList.toggle("other-gpus", params().has("gpu"));
  }

  // Makes the controls agree with a view that a link has changed.
  wattline.syncControls = (changes) => {
    for (const box of document.querySelectorAll("[data-controls] input")) {
      if (box.name === "find" && "find" in changes) box.value = changes.find ?? "";
      if (box.name === "row" && changes.row) box.checked = changes.row.includes(box.value);
      if (box.name === "x" && "x" in changes)
        box.checked =
          box.value === (changes.x?.[0] ?? box.closest(".switch").querySelector("input").value);
    }
    wattline.countChoices();
  };

  wattline.countChoices = () => {
    for (const count of document.querySelectorAll("[data-count]")) {
      const list = count.closest("details").querySelector(".checklist");
      if (list)
        count.textContent = `(${list.querySelectorAll(":checked").length} of ${list.dataset.total})`;
    }
  };

  on("click", "a[data-view]", (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const given = new URLSearchParams(link.search);
    const changes = {};
    for (const name of given.keys()) changes[name] = given.get(name) ? given.getAll(name) : null;
    // Elapsed and clock time share their coordinates, so a link to a moment keeps the clock.
    if ("x" in changes && params().get("x") === "clock") delete changes.x;
    wattline.setView(changes);
    wattline.syncControls(changes);
    if ("gpu" in changes) signal("outline"); // redraws the GPU menu
    const target = changes.from ? ".timeline" : changes.tab && !link.closest(".tabs") && ".tabs";
    if (changes.check && !link.closest(".check")) wattline.showCard();
    if (target)
      document.querySelector(target)?.scrollIntoView({ block: changes.from ? "nearest" : "start" });
  });

  function tickedValues(box) {
    const boxes = [...document.querySelectorAll(`[data-controls] [name="${box.name}"]`)];
    const elsewhere = params()
      .getAll(box.name)
      .filter((v) => v && !boxes.some((b) => b.value === v));
    return [
      ...(box.closest(".checklist") ? [] : elsewhere),
      ...boxes.filter((b) => b.checked).map((b) => b.value),
    ];
  }

  on("change", "[data-controls] [name]:not([type=search], [name=file], form *)", (control) => {
    const changes = { [control.name]: control.value || null };
    if (control.type === "checkbox") {
      const values = tickedValues(control);
      const { most = Infinity, least = 0 } = control.closest(".checklist")?.dataset ?? {};
      if (values.length > most || values.length < least) {
        control.checked = !control.checked;
        return wattline.showError(
          control.checked ? "Keep at least one." : `At most ${most} fit at once.`,
        );
      }
      changes[control.name] = values.length || !["row", "col"].includes(control.name) ? values : [""];
      wattline.countChoices();
    }
    if (control.name === "x") Object.assign(changes, wattline.rangeAlong(control.value));
    if (control.name === "gpu") changes.whole = null;
    if (control.name === "last") Object.assign(changes, { from: null, to: null });
    if (control.name === "metric") changes.target = null;
    if (control.name === "group") changes.by = null;
    if (["group", "by"].includes(control.name)) Object.assign(changes, { page: null, open: null });
    wattline.setView(changes);
  });

  let typing;
  on("input", "[data-controls] [name=q]", (box) => {
    clearTimeout(typing);
    typing = setTimeout(() => wattline.setView({ q: box.value || null, page: null }), 150);
  });

  // Compares the ticked runs, or else all that the search leaves.
  commands.compare = () => {
    const view = params();
    for (const name of ["page", "undo", "list", view.getAll("run").length > 1 && "q"]) view.delete(name);
    location.href = `${wattline.prefix}compare?${view}`;
  };

  wattline.address = () => ({
    path: location.pathname.slice(wattline.prefix.length),
    at: Math.random(),
  });

  dash_clientside.wattline.start = () => {
    markView();
    return [wattline.address(), params().toString()];
  };
}

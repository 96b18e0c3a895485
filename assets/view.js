// The address bar holds the view. Controls and links change it, and callbacks follow it.
{
  const { on, signal, commands, params } = wattline;
  const CONTROLS = ["x", "last", "row", "smooth", "log", "logx", "gpu", "sum"];
  // What a chart shows. The last four choose the workspace's curves.
  const CHART = [...CONTROLS, "from", "to", "q", "metric", "group", "by"];
  const NOT_LISTS = [...CONTROLS, "from", "to", "whole", "run"]; // tabs and lists follow all the others
  const part = (names, query = params()) => JSON.stringify(names.map((name) => query.getAll(name)));
  wattline.chartPart = (query) => part(CHART, new URLSearchParams(query));
  // For each signal, the part of the address at whose change it is set.
  const parts = () => ({
    view: part(CHART),
    lists: JSON.stringify([...params()].filter(([name]) => !NOT_LISTS.includes(name)).sort()),
    controls: part(CONTROLS),
    digest: part(["gpu"]),
  });
  const IN_LOG = ["top", "line", "at", "value", "of"];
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
    const next = new URLSearchParams(wattline.queryWith(changes));
    // Each zoom is a step for Back, but a burst of wheel turns or key presses is only one.
    const zooms = ["from", "to"].some((name) => next.get(name) !== params().get(name));
    const isStep = zooms && performance.now() - zoomedAt > BURST_MS;
    if (zooms) zoomedAt = performance.now();
    const address = location.pathname + (next.size ? `?${next}` : "");
    history[isStep ? "pushState" : "replaceState"](null, "", address);
    follow();
  };

  addEventListener("popstate", () => {
    zoomedAt = -Infinity;
    follow();
  });

  let signalled = params().toString();
  wattline.signalQuery = () => {
    if (signalled !== params().toString()) signal("query", (signalled = params().toString()));
  };

  // Tells the panels what has changed in the address.
  function follow() {
    const now = parts();
    const changed = Object.keys(now).filter((name) => now[name] !== shown[name]);
    shown = now;
    // Each signal has Dash look over the whole page. So after a mere zoom, the query is only
    // sent on once the chart is painted, by assets/drawing.js.
    if (String(changed) !== "view") wattline.signalQuery();
    for (const name of changed) name === "view" ? wattline.redraw() : signal(name);
    markView();
  }

  function markView() {
    document.body.classList.toggle("zoomed", params().has("from"));
    document.body.classList.toggle("other-gpus", params().has("gpu"));
  }

  on("click", "a[data-view]", (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const given = new URLSearchParams(link.search);
    const changes = {};
    for (const name of given.keys()) changes[name] = given.get(name) ? given.getAll(name) : null;
    // Elapsed and clock time share their coordinates, so a link to a moment keeps the clock.
    if ("x" in changes && params().get("x") === "clock") delete changes.x;
    wattline.setView(changes);
    const target = changes.from ? ".timeline" : changes.tab && !link.closest(".tabs") && ".tabs";
    if (changes.check && !link.closest(".check")) wattline.showCard();
    if (target)
      document.querySelector(target)?.scrollIntoView({ block: changes.from ? "nearest" : "start" });
  });

  // What a control makes meaningless, and so takes out of the address.
  const RESETS = {
    ...{ gpu: ["whole"], last: ["from", "to"], metric: ["target"], q: ["page"] },
    ...{ group: ["by", "page", "open"], by: ["page", "open"] },
    ...{ file: IN_LOG, find: IN_LOG },
  };
  function applyControl(control) {
    const changes = { [control.name]: control.value || null };
    if (control.type === "checkbox") {
      const ticked = document.querySelectorAll(`[data-controls] [name="${control.name}"]:checked`);
      const values = [...ticked].map((box) => box.value);
      changes[control.name] = values.length || !["row", "col"].includes(control.name) ? values : [""];
    }
    if (control.name === "x") Object.assign(changes, wattline.rangeAlong(control.value));
    for (const name of RESETS[control.name] ?? []) changes[name] = null;
    // A click on the chart chooses the Log tab's file without naming it in the address.
    if (control.name === "find") changes.file = document.querySelector("[data-controls] [name=file]").value;
    wattline.setView(changes);
  }
  on("change", "[data-controls] [name]:not([type=search], form *)", applyControl);
  let typing;
  on("input", "[data-controls] [name][type=search]", (box) => {
    clearTimeout(typing);
    typing = setTimeout(() => applyControl(box), 200);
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

// Zooming and panning. They only change the address; the server then draws that view.
{
  const { on, commands, params } = wattline;
  const setView = (changes) => wattline.setView(changes); // view.js loads later
  const MIN_DRAG_PX = 5;
  const REST_MS = 20; // a drag that pauses for so long may be about to end
  const area = () => document.querySelector(".chart");
  const plot = () => document.querySelector(".chart .js-plotly-plot");
  const unpacked = new WeakMap();

  // Returns the numbers of a base64 array from components/chart/figure.py, or of a plain list.
  wattline.unpack = (packed) => {
    if (Array.isArray(packed) && !unpacked.has(packed)) {
      unpacked.set(packed, Float64Array.from(packed, (value) => value ?? NaN));
    } else if (!unpacked.has(packed)) {
      const text = atob(packed.bdata);
      const bytes = new Uint8Array(text.length);
      for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
      unpacked.set(packed, new Float64Array(bytes.buffer));
    }
    return unpacked.get(packed);
  };

  // Returns the chart as it is drawn now, with conversions between its x axis and pixels in its area.
  wattline.chart = () => {
    const meta = plot()?.layout?.meta;
    if (!meta) return null;
    const [start, end] = meta.range;
    const [left, right] = meta.margins;
    const width = plot().layout.width - left - right;
    // On a logarithmic axis it is the warped values that are evenly spaced.
    const [warp, unwarp] = meta.log ? [Math.log10, (power) => 10 ** power] : [Number, Number];
    const share = (x) => (warp(x) - warp(start)) / (warp(end) - warp(start));
    const toPx = (x) => left + share(x) * width;
    const toX = (px) => unwarp(warp(start) + Math.min(Math.max((px - left) / width, 0), 1) * (warp(end) - warp(start)));
    // Returns another axis' value at x. Each group of unaligned files has its own times and steps.
    const along = (kind, x, group = 0) => {
      if (!meta.along?.[group][kind]) return undefined;
      const values = wattline.unpack(meta.along[group][kind]);
      const place = share(x) * (values.length - 1);
      const at = Math.min(Math.max(Math.floor(place), 0), values.length - 2);
      return values[at] + (values[at + 1] - values[at]) * (place - at);
    };
    const { data, layout } = plot();
    return { meta, data, layout, area: area(), start, end, left, width, toPx, toX, along, warp, unwarp };
  };

  // The address has energy in Wh, whatever the page's unit.
  const perAddressed = (axis) => (axis === "energy" && wattline.unit === "J" ? 3600 : 1);

  // Returns a range of an axis as the address has it.
  function rounded(range, axis = wattline.chart().meta.axis) {
    const [start, end] = range.map((x) => x / perAddressed(axis));
    const finest = params().has("logx") && start > 0 ? Math.min(start, end - start) : end - start;
    const digits = Math.min(Math.max(4 - Math.floor(Math.log10(finest)), 0), 12);
    return { from: +start.toFixed(digits), to: +end.toFixed(digits) };
  }

  // Returns the changes to the address that show a range, whose ends are warped.
  function viewOf(start, end) {
    const { meta, warp, unwarp } = wattline.chart();
    const [first, last] = meta.span.map(warp);
    const length = Math.max(end - start, meta.log ? 1e-9 : 1e-5);
    if (length >= last - first) {
      // With no range the chart shows the job, which may be only a part of the logs.
      const range = meta.job[0] > meta.span[0] || meta.job[1] < meta.span[1] ? rounded(meta.span) : {};
      return { from: null, to: null, last: null, ...range };
    }
    start = Math.min(Math.max(start, first), last - length);
    return rounded([start, start + length].map(unwarp));
  }

  // Returns the warped range last asked for, so that quick key presses add up before the server draws.
  function requestedRange() {
    const { meta, warp } = wattline.chart();
    const asked = ["from", "to"].map((name) => warp((params().get(name) ?? NaN) * perAddressed(meta.axis)));
    return asked.every(Number.isFinite) ? asked : meta.range.map(warp);
  }

  wattline.zoom = (factor, x) => {
    const [start, end] = requestedRange();
    let around = wattline.chart().warp(x);
    if (!(around >= start && around <= end)) around = (start + end) / 2;
    setView(viewOf(around - (around - start) * factor, around + (end - around) * factor));
  };
  function panned(share) {
    const [start, end] = requestedRange();
    return viewOf(start + (end - start) * share, end + (end - start) * share);
  }
  wattline.pan = (share) => setView(panned(share));
  wattline.rangeAlong = (kind) => {
    const chart = wattline.chart();
    const [start, end] = [chart?.along(kind, chart.start), chart?.along(kind, chart.end)];
    return params().has("from") && start < end ? rounded([start, end], kind) : { from: null, to: null };
  };
  commands.reset = () => {
    // "Show the whole log" also ticks every GPU, and they are no more the job's than its range is.
    setView({ from: null, to: null, ...(params().has("whole") && { whole: null, gpu: null }) });
  };
  commands.pause = () => {
    const chart = wattline.chart();
    if (params().has("from")) commands.reset();
    else if (chart) setView(rounded(chart.meta.range));
  };
  // The server draws a picture anew for paper, whatever the page's theme and width.
  commands.picture = async ({ dataset: { format, api } }) => {
    const figure = await wattline.api("GET", `${api}&${params()}`).catch((error) => wattline.showError(error.message));
    if (figure) wattline.savePicture(figure, document.querySelector("h1").textContent, format);
  };

  let drag = null;
  const pointerPx = (event) => event.clientX - area().getBoundingClientRect().left;
  const selection = () => area().querySelector(".selection");

  // Returns the view that letting go at a pixel would choose, or null if that would be a click.
  function draggedView(toPx) {
    const { toX, width, warp } = wattline.chart();
    const [{ px, x, pans }, other] = [drag, toX(toPx)];
    if (Math.abs(toPx - px) < MIN_DRAG_PX || other === x) return null;
    return pans ? panned((px - toPx) / width) : viewOf(warp(Math.min(x, other)), warp(Math.max(x, other)));
  }

  on("pointerdown", ".chart", (element, event) => {
    if (event.button !== 0 || !wattline.chart()) return;
    element.setPointerCapture(event.pointerId);
    const px = pointerPx(event);
    drag = { px, x: wattline.chart().toX(px), pans: event.shiftKey };
  });
  on("pointermove", ".chart", (_element, event) => {
    if (!drag || Math.abs(pointerPx(event) - drag.px) < MIN_DRAG_PX) return;
    const { toPx, toX } = wattline.chart();
    const [a, b] = [toPx(drag.x), toPx(toX(pointerPx(event)))];
    Object.assign(selection().style, { display: "block", left: `${Math.min(a, b)}px`, width: `${Math.abs(b - a)}px` });
    const view = draggedView(pointerPx(event));
    clearTimeout(drag.resting);
    if (view) drag.resting = setTimeout(() => wattline.fetchAhead(wattline.queryWith(view)), REST_MS);
  });
  function endDrag(view) {
    clearTimeout(drag.resting);
    drag = null;
    if (view) setView(view);
    wattline.dropAhead();
    // The selection stays until the new view arrives, as a sign that it is coming.
    if (!area().classList.contains("busy")) selection().style.display = "";
  }
  on("pointerup", ".chart", (_element, event) => {
    if (!drag) return;
    const view = draggedView(pointerPx(event));
    endDrag(view);
    if (!view) wattline.clickChart(event);
  });
  on("pointercancel", ".chart", () => drag && endDrag(null));
  on("dblclick", ".chart", () => commands.reset());
  const wheel = (_element, event) => {
    if (!(event.ctrlKey || event.metaKey) || !wattline.chart()) return;
    event.preventDefault();
    const factor = Math.exp(Math.max(Math.min(event.deltaY / 200, 0.7), -0.7));
    wattline.zoom(factor, wattline.chart().toX(pointerPx(event)));
  };
  on("wheel", ".chart", wheel, { passive: false });

  document.addEventListener("wattline-drawn", () => drag || (selection().style.display = ""));
}

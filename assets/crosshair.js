// One crosshair through every row, and one tooltip with each value under it.
{
  const { element, on, unpack } = wattline;
  const NEAR_PX = 6;
  const MOST_LINES = 10;
  let mouse = null; // in pixels within the chart's area
  let pinned = null; // a place on the timeline, where the crosshair rests without the mouse
  let pointer = null; // where the crosshair is now, in pixels

  const number = (value, digits = 4) => {
    const size = Math.abs(value);
    if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(digits - 1);
    const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
    return value.toLocaleString("en", precision);
  };

  // Formats seconds as analysis.units.format_moment does.
  wattline.moment = (seconds, decimals) => {
    const all = +Math.abs(seconds).toFixed(decimals);
    const [hours, minutes] = [Math.floor(all / 3600), Math.floor(all / 60) % 60];
    const rest = (all % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
    return `${seconds < 0 ? "−" : ""}${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest}`;
  };

  const decimalsFor = (chart, group) => {
    const [first, last] = [chart.start, chart.end].map((x) => chart.along("timeline", x, group));
    const pixelSeconds = (last - first) / chart.width;
    return Math.min(Math.max(Math.ceil(-Math.log10(pixelSeconds || 1)), 0), 6);
  };

  // Says where x is. Where several passes share x, `pass` is the point of the one that is shown.
  function place(chart, x, group, pass) {
    const { meta, along } = chart;
    const at = (kind) => (kind === meta.axis ? x : along(kind, x, group));
    let seconds = meta.axis === "clock" ? x : at("elapsed");
    if (pass && seconds !== undefined) seconds = pass.moment;
    const parts = [];
    if (seconds !== undefined) {
      const decimals = decimalsFor(chart, group);
      parts.push((meta.estimated?.[group ?? 0] ? "about " : "") + wattline.moment(seconds, decimals));
      if (meta.clockZero != null && !group) {
        const stamp = new Date((meta.clockZero + seconds) * 1000).toUTCString();
        const day = meta.dated ? `${stamp.slice(5, 11).replace(/^0/, "")}, ` : "";
        parts.push(day + stamp.slice(17, 25));
      }
    }
    if (at("sample") !== undefined) parts.push(`sample ${number(Math.round(at("sample")))}`);
    const step = pass && meta.axis !== "step" ? pass.step : at("step");
    if (step !== undefined)
      parts.push(`${meta.stepName} ${number(meta.stepName === "epoch" ? +step.toFixed(1) : Math.round(step))}`);
    if (meta.count && meta.axis !== "step") parts.push(`${meta.count} ${number(x)}`);
    if (meta.axis === "energy") parts.push(`${number(x)} ${wattline.unit}`);
    return parts.join(" · ");
  }

  function spanAt(spans, x) {
    const [starts, ends, labels] = [spans.starts, spans.ends, spans.labels].map(unpack);
    return spans.names[labels[starts.findIndex((start, i) => start <= x && x <= ends[i])]];
  }

  function phase(phases, x) {
    if (!phases) return "";
    if (phases.striped)
      return element("div", "muted", "Stripes show each phase's share; zoom in for single ones");
    const [kind = "other", name] = [spanAt(phases.bands, x), spanAt(phases.named, x)];
    const text = [kind[0].toUpperCase() + kind.slice(1), name !== kind && name, phases.basis];
    return element("div", "", element("span", `swatch ${kind}`), text.filter(Boolean).join(" · "));
  }

  // Returns the drawn point nearest to x, if x is near it or on a line that leads to it.
  function nearest(chart, trace, x, anywhere, [first, end] = []) {
    const [xs, ys] = [unpack(trace.x), unpack(trace.y)];
    let best = -1;
    let onLine = false;
    for (let i = first ?? 0; i < (end ?? xs.length); i++) {
      if (Number.isNaN(ys[i])) continue;
      onLine ||= xs[i] <= x && x <= xs[i + 1] && !Number.isNaN(ys[i + 1]);
      if (best < 0 || Math.abs(xs[i] - x) < Math.abs(xs[best] - x)) best = i;
    }
    const near =
      best >= 0 && Math.abs(chart.toPx(xs[best]) - chart.toPx(x)) <= (anywhere ? 5 : 1) * NEAR_PX;
    return onLine || near ? { index: best, y: ys[best] } : null;
  }

  // Returns the point at x of each part of a trace: a line of a crowd, or a pass over the axis.
  const pointsOfParts = (chart, trace, parts, x, anywhere) =>
    parts.flatMap(([label, end], at) => {
      const point = nearest(chart, trace, x, anywhere, [parts[at - 1]?.[1], end]);
      return point ? [{ ...point, label, isLast: at === parts.length - 1 }] : [];
    });

  // Returns the one of a row's points that is nearest to the pointer, if that is within the row.
  function pointedAt(row, points) {
    const share = 1 - (pointer.y - row.top) / row.height;
    const [low, high] = row.scale.range;
    const gap = ({ y }) => Math.abs((row.scale.type === "log" ? Math.log10(y) : y) - low - share * (high - low));
    return share < 0 || share > 1 ? null : points.toReversed().sort((a, b) => gap(a) - gap(b))[0];
  }

  const rawTrace = (chart, line) => chart.data[line.trace - (line.smoothed ? 1 : 0)];

  // Where a training started again, several passes cover x. The tooltip shows one: that which the
  // pointer is nearest to, or else the latest. This returns its point.
  function chosenPass(chart, under, x) {
    const passes = (row) =>
      (row.lines ?? []).map((line) => rawTrace(chart, line)).flatMap((trace) =>
        pointsOfParts(chart, trace, trace.meta?.passes ?? [], x, true).map((point) => {
          const [moment, step] = [trace.meta.moments, trace.customdata].map((it) => unpack(it)[point.index]);
          return { ...point, moment, step };
        }),
      );
    const rows = chart.meta.rows.filter((row) => row.group === under.group);
    return (under.scale && pointedAt(under, passes(under))) ?? rows.flatMap(passes).at(-1);
  }

  function pointOf(chart, trace, x, pass) {
    const passes = trace.meta?.passes;
    if (!passes) return nearest(chart, trace, x, trace.customdata);
    const points = pointsOfParts(chart, trace, passes, x, true);
    const isPass = (label) => label === pass?.label;
    return passes.some(([label]) => isPass(label)) ? points.find(({ label }) => isPass(label)) : points.at(-1);
  }

  // Returns one row of the tooltip.
  function cells(row, label, color, value, remark) {
    const swatch = element("span", "swatch");
    swatch.style.background = color;
    const name = element("span", "name", swatch, `${row.title} `, element("span", "muted", label));
    return [name, element("b", "", value), element("span", "muted", remark)];
  }

  function lineValue(chart, row, line, x, pass) {
    const raw = rawTrace(chart, line);
    const steps = raw.customdata;
    const found = line.parts ? pointedAt(row, pointsOfParts(chart, raw, line.parts, x)) : pointOf(chart, raw, x, pass);
    const label = line.parts ? found?.label : [line.label, found?.label].filter(Boolean).join(", ");
    const missing = line.missing.some((at) => Math.abs(chart.toPx(at) - chart.toPx(x)) <= 2);
    let [value, remark] = [missing ? "NaN" : "–", ""];
    if (found && !missing) {
      value = `${number(found.y, row.unit === "W" ? 5 : 4)}${row.unit === "%" ? "" : " "}${row.unit}`;
      const smooth = line.smoothed && pointOf(chart, chart.data[line.trace], x, pass);
      const step = steps && `at ${line.stepName} ${number(unpack(steps)[found.index])}`;
      remark = [step, smooth && `smoothed ${number(smooth.y)}`].filter(Boolean).join(", ");
      const sd = line.sd && unpack(line.sd)[found.index];
      if (Number.isFinite(sd)) remark = `± ${number(sd, 2)}`;
    }
    return cells(row, label ?? line.label, line.color, value, remark);
  }

  // Returns the values of a row's lines at x. If none has one, its first line gets a dash.
  function rowValues(chart, row, x, pass) {
    const all = row.lines.map((line) => lineValue(chart, row, line, x, pass));
    const present = all.filter(([, value]) => value.textContent !== "–");
    return (present.length ? present : all.slice(0, 1)).flat();
  }

  function heatValue(chart, row, x) {
    const gpu = Math.floor(((pointer.y - row.top) / row.height) * row.heat.labels.length);
    const trace = chart.data[row.heat.trace];
    const edges = unpack(trace.x);
    const cell = Math.max(edges.findIndex((edge) => edge >= x) - 1, 0);
    const value = unpack(trace.z)[gpu * (edges.length - 1) + cell];
    const text = Number.isNaN(value) ? "–" : `${number(value)} ${row.unit}`;
    return gpu in row.heat.labels ? cells(row, row.heat.labels[gpu], "none", text) : [];
  }

  // Returns the pixel of the pinned place, or null if it is not in view.
  function pinnedPixel(chart) {
    const at = (x) => chart.along("timeline", x, pinned.group);
    let [low, high] = [chart.start, chart.end];
    const slack = (at(high) - at(low)) / chart.width;
    if (!(pinned.at >= at(low) - slack && pinned.at <= at(high) + slack)) return null;
    for (let round = 0; round < 24; round++) {
      const middle = (low + high) / 2;
      if (at(middle) < pinned.at) low = middle;
      else high = middle;
    }
    const row = chart.meta.rows.findLast((each) => (each.group ?? 0) === pinned.group);
    return { x: chart.toPx(low), y: row?.top ?? 40 };
  }

  wattline.pinCrosshair = (at, group) => {
    pinned = at == null ? null : { at, group };
    wattline.showValues();
  };

  wattline.showValues = () => {
    const chart = wattline.chart();
    if (!chart) return;
    pointer = mouse ?? (pinned && pinnedPixel(chart));
    const [crosshair, tooltip] = chart.area.querySelectorAll(".crosshair, .tooltip");
    chart.area.classList.toggle("pointed", Boolean(pointer));
    if (!pointer) return;
    const { meta, toX, toPx } = chart;
    const x = toX(pointer.x);
    const under = meta.rows.find((row) => pointer.y <= row.top + row.height) ?? meta.rows.at(-1);
    const crowded =
      meta.rows.reduce((sum, row) => sum + (row.lines?.length ?? 1), 0) > 2 * MOST_LINES;
    const pass = under && chosenPass(chart, under, x);
    // The GPUs' readings and the phases are drawn for the last pass alone.
    const isEarlier = meta.along && pass && !pass.isLast;
    const values = meta.rows
      .filter((row) => !isEarlier || row.lines?.some((line) => line.stepName))
      .filter((row) => !crowded || row === under || (row.lines?.length ?? 1) <= 2)
      .flatMap((row) => (row.heat ? heatValue(chart, row, x) : rowValues(chart, row, x, pass)));
    const marks = (meta.marks ?? [])
      .filter((mark) => toPx(mark.from) - NEAR_PX <= toPx(x) && toPx(x) <= toPx(mark.to) + NEAR_PX)
      .slice(0, 3)
      .map((mark) => element("div", "mark", element("b", "", `${mark.label}: `), mark.text));
    const when = element("div", "when", place(chart, x, under?.group, pass));
    const during = isEarlier ? "" : phase(meta.phases?.[under?.phases], x);
    tooltip.replaceChildren(when, during, element("div", "values", values), ...marks);
    crosshair.style.left = `${toPx(x)}px`;
    const right = toPx(x) + 14 + tooltip.offsetWidth <= chart.area.clientWidth;
    tooltip.style.left = `${right ? toPx(x) + 14 : Math.max(toPx(x) - 14 - tooltip.offsetWidth, 0)}px`;
    tooltip.style.top = `${Math.max(Math.min(pointer.y + 14, chart.area.clientHeight - tooltip.offsetHeight), 0)}px`;
  };

  const follow = (area, event) => {
    const box = area.getBoundingClientRect();
    mouse = { x: event.clientX - box.left, y: event.clientY - box.top };
    wattline.showValues();
  };
  const leave = () => {
    mouse = null;
    wattline.showValues();
  };
  on("pointermove", ".chart", follow);
  on("pointerdown", ".chart", follow);
  on("focusout", ".chart", leave);
  // A touch ends as soon as the finger lifts, but the tooltip should stay.
  const isGone = (area, event) => event.target === area && event.pointerType !== "touch";
  on("pointerleave", ".chart", (area, event) => isGone(area, event) && leave(), true);

  wattline.pointedX = () => (pointer ? wattline.chart()?.toX(pointer.x) : undefined);
  wattline.nudge = (share) => {
    const { left, width } = wattline.chart();
    const x = pointer ? pointer.x + share * width : left + width / 2;
    mouse = { x: Math.min(Math.max(x, left), left + width), y: pointer?.y ?? 40 };
    wattline.showValues();
  };

  // A note starts at the crosshair, or else covers the range in view.
  wattline.openers["add-note"] = (dialog) => {
    const chart = wattline.chart();
    const { text, start, end } = dialog.querySelector("form").elements;
    const write = (x) => {
      const at = Math.max(chart.along("timeline", x), 0);
      return chart.along("elapsed", x) !== undefined
        ? wattline.moment(at, decimalsFor(chart))
        : String(Math.round(at));
    };
    const zoomed = !pointer && document.body.classList.contains("zoomed");
    text.value = "";
    start.value = chart && (pointer || zoomed) ? write(wattline.pointedX() ?? chart.start) : "";
    end.value = chart && zoomed ? write(chart.end) : "";
  };
}

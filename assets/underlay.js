// What lies behind the curves of many runs: the groups' bands, and the grey crowd. On the page it is
// plain SVG, since plotly is slow with many traces or broken lines. A picture gets it as traces.
{
  const { svgNode, unpack } = wattline;
  const BAND_OPACITY = 0.16;

  // Returns each unbroken stretch of a line, as the points that `point(x, y)` makes.
  // With `sds`, a stretch goes along the band's lower edge and back along its upper.
  function stretches(trace, sds, point) {
    const [xs, ys] = [trace.x, trace.y].map(unpack);
    const found = [];
    for (let at = 0; at < xs.length; at++) {
      const [forth, back] = [[], []];
      for (; Number.isFinite(ys[at] + (sds ? sds[at] : 0)); at++) {
        forth.push(point(xs[at], ys[at] - (sds ? sds[at] : 0)));
        if (sds) back.push(point(xs[at], ys[at] + sds[at]));
      }
      if (forth.length > 1) found.push(forth.concat(back.reverse()));
    }
    return found;
  }

  const banded = (row) => (row.lines ?? []).filter((line) => line.sd);

  wattline.withUnderlay = (data, { rows }) => {
    const bands = rows.flatMap(banded).map((line) => {
      const outlines = stretches(data[line.trace], unpack(line.sd), (x, y) => [x, y]);
      const points = outlines.flatMap((outline) => [...outline, [null, null]]);
      const [x, y] = [0, 1].map((part) => points.map((point) => point[part]));
      const fill = { fill: "toself", fillcolor: line.color, opacity: BAND_OPACITY };
      return { x, y, yaxis: data[line.trace].yaxis, mode: "lines", line: { width: 0 }, ...fill };
    });
    return [...bands, ...data.map((trace) => ({ ...trace, visible: true }))];
  };

  function rowUnderlay(row, { data, left, width, toPx }) {
    const { type, range: [low, high] } = row.scale;
    // A band may reach zero outside the range in view, and a logarithm cannot.
    const scaled = (y) => (type === "log" ? Math.log10(Math.max(y, Number.MIN_VALUE)) : y);
    const tenths = (px) => Math.round(px * 10) / 10;
    const pixel = (x, y) => `${tenths(toPx(x) - left)} ${tenths(((high - scaled(y)) / (high - low)) * row.height)}`;
    const path = (trace, sds) => stretches(trace, sds, pixel).map((points) => `M${points.join("L")}`).join("");
    const bands = banded(row).map(({ trace, sd, color }) =>
      svgNode("path", { class: "band", d: path(data[trace], unpack(sd)), fill: color, "fill-opacity": BAND_OPACITY }),
    );
    const hidden = row.lines.map((line) => data[line.trace]).filter((trace) => trace.visible === false);
    const crowds = hidden.map((trace) =>
      svgNode("path", { class: "crowd", d: path(trace), fill: "none", stroke: trace.line.color, "stroke-opacity": trace.opacity }),
    );
    return svgNode("svg", { x: left, y: row.top, width, height: row.height }, ...bands, ...crowds);
  }

  document.addEventListener("wattline-drawn", () => {
    const chart = wattline.chart();
    document.querySelector(".chart .underlay")?.remove();
    const rows = chart?.meta.rows.filter((row) => row.lines?.some((line) => line.sd || line.parts));
    if (!rows?.length) return;
    const { width, height } = chart.layout;
    const parts = rows.map((row) => rowUnderlay(row, chart));
    chart.area.querySelector(".js-plotly-plot").prepend(svgNode("svg", { class: "underlay", width, height }, ...parts));
  });
}

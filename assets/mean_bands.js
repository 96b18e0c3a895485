// The bands around the means of groups. On the page they are plain SVG under plotly's lines, since
// plotly's time goes by its number of traces. A picture gets the same outlines as traces.
{
  const OPACITY = 0.16;

  // Returns an outline for each stretch where the line has a deviation, as `point(x, y)` makes them.
  function outlines(line, data, point) {
    const [xs, ys, sds] = [data[line.trace].x, data[line.trace].y, line.sd].map(wattline.unpack);
    const found = [];
    for (let at = 0; at < xs.length; at++) {
      const [low, high] = [[], []];
      for (; Number.isFinite(ys[at] + sds[at]); at++) {
        low.push(point(xs[at], ys[at] - sds[at]));
        high.push(point(xs[at], ys[at] + sds[at]));
      }
      if (low.length > 1) found.push(low.concat(high.reverse()));
    }
    return found;
  }

  const banded = (row) => (row.lines ?? []).filter((line) => line.sd);

  wattline.bandTraces = (data, { rows = [] }) =>
    rows.flatMap(banded).map((line) => {
      const points = outlines(line, data, (x, y) => [x, y]).flatMap((outline) => [...outline, [null, null]]);
      const [x, y] = [0, 1].map((part) => points.map((point) => point[part]));
      const style = { mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: line.color, opacity: OPACITY };
      return { x, y, yaxis: data[line.trace].yaxis, ...style };
    });

  function rowBands(row, { data, left, width, toPx }) {
    const { svgNode } = wattline;
    const { type, range: [low, high] } = row.scale;
    // A band may reach zero outside the range in view, and a logarithm cannot.
    const scaled = (y) => (type === "log" ? Math.log10(Math.max(y, Number.MIN_VALUE)) : y);
    const tenths = (px) => Math.round(px * 10) / 10;
    const pixel = (x, y) => `${tenths(toPx(x) - left)} ${tenths(((high - scaled(y)) / (high - low)) * row.height)}`;
    const paths = banded(row).map((line) => {
      const d = outlines(line, data, pixel).map((outline) => `M${outline.join("L")}Z`);
      return svgNode("path", { d: d.join(""), fill: line.color, "fill-opacity": OPACITY });
    });
    return svgNode("svg", { x: left, y: row.top, width, height: row.height }, ...paths);
  }

  document.addEventListener("wattline-drawn", () => {
    const chart = wattline.chart();
    document.querySelector(".chart .bands")?.remove();
    const rows = chart?.meta.rows.filter((row) => banded(row).length) ?? [];
    if (!rows.length) return;
    const { width, height } = chart.layout;
    const bands = wattline.svgNode("svg", { class: "bands", width, height }, ...rows.map((row) => rowBands(row, chart)));
    chart.area.querySelector(".js-plotly-plot").prepend(bands);
  });
}

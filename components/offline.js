// An offline page's only script: it draws the figures, and lets links to a moment zoom the chart.
const CONFIG = { responsive: true, displayModeBar: false, showSendToCloud: false, doubleClick: "reset" };
const ROUND_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
const PX_PER_TICK = 85;
const chart = document.getElementById("chart");

// Labels the seconds in view as 1:14 or 2:01:14. Within a few seconds, plotly's own labels do.
function labelTimes() {
  const [start, end] = chart.layout.xaxis.range;
  const least = ((end - start) * PX_PER_TICK) / chart.clientWidth;
  const step = ROUND_STEPS_S.find((it) => it >= least) ?? Math.ceil(least / 86400) * 86400;
  const first = Math.ceil(Math.max(start, 0) / step);
  const ticks = Array.from({ length: Math.floor(end / step) - first + 1 }, (_, n) => (first + n) * step);
  const clock = (s) => new Date(s * 1000).toISOString().slice(14, 19);
  const label = (s) => (s < 3600 ? clock(s).replace(/^0/, "") : `${Math.floor(s / 3600)}:${clock(s)}`);
  const labels = ticks.map(step < 3600 ? label : (s) => `${s / 3600} h`);
  const mode = least > 0.5 ? "array" : "auto";
  Plotly.relayout(chart, { "xaxis.tickmode": mode, "xaxis.tickvals": ticks, "xaxis.ticktext": labels });
}

for (const script of document.querySelectorAll("script.figure")) {
  Plotly.newPlot(script.previousSibling, { ...JSON.parse(script.text), config: CONFIG });
}
if (chart?.layout.meta.timed) {
  labelTimes();
  chart.on("plotly_relayout", (changes) => "xaxis.tickmode" in changes || labelTimes());
}
for (const link of document.querySelectorAll("a[data-view]")) {
  const view = new URLSearchParams(link.search);
  const [start, end] = chart?.layout.xaxis.range ?? [];
  const drawn = +view.get("from") < end && +view.get("to") > start;
  if (!view.get("from") || !drawn || !chart.layout.meta.timeline) {
    link.removeAttribute("href");
    continue;
  }
  link.addEventListener("click", (event) => {
    event.preventDefault();
    Plotly.relayout(chart, { "xaxis.range": [+view.get("from"), +view.get("to")] });
    chart.scrollIntoView({ block: "nearest" });
  });
}

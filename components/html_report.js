// The offline report's only script: it draws the chart, and lets links to a moment zoom it.
const figure = JSON.parse(document.getElementById("figure").textContent);
const chart = document.getElementById("chart");
if (figure) {
  const config = {
    responsive: true,
    displayModeBar: false,
    showSendToCloud: false,
    doubleClick: "reset",
  };
  Plotly.newPlot(chart, figure.data, figure.layout, config);
}
for (const link of document.querySelectorAll("a[data-view]")) {
  const view = new URLSearchParams(link.search);
  const [start, end] = figure?.layout.xaxis.range ?? [];
  const drawn = +view.get("from") < end && +view.get("to") > start;
  if (!view.get("from") || !drawn || !figure.layout.meta.seconds) {
    link.removeAttribute("href");
    continue;
  }
  link.addEventListener("click", (event) => {
    event.preventDefault();
    Plotly.relayout(chart, { "xaxis.range": [+view.get("from"), +view.get("to")] });
    chart.scrollIntoView({ block: "nearest" });
  });
}

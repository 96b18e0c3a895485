// Has plotly draw the plots of components/plot.py, and handles their clicks and pictures.
{
  const CONFIG = { responsive: true, displayModeBar: false, showSendToCloud: false };
  const PICTURE = { width: 760, height: 480 };
  const COLOR_PAIR = /^light-dark\((\S+), (\S+)\)$/;

  // Returns a copy of a figure with the light or the dark one of each pair of colours.
  const themed = (figure, dark) =>
    JSON.parse(JSON.stringify(figure), (_, value) => value?.match?.(COLOR_PAIR)?.[dark ? 2 : 1] ?? value);

  async function draw(plot) {
    await wattline.loadPlotly();
    const first = !plot.on;
    await Plotly.react(plot, { ...themed(plot.figure, wattline.isDark()), config: CONFIG });
    plot.dataset.drawn = performance.now();
    if (!first) return;
    plot.on("plotly_click", open);
    plot.on("plotly_hover", ({ points }) => plot.classList.toggle("over", !!points[0].customdata));
    plot.on("plotly_unhover", () => plot.classList.remove("over"));
  }
  document.addEventListener("wattline-theme", () => document.querySelectorAll(".small-plot").forEach(draw));

  wattline.Plot = ({ figure, label }) => {
    const box = React.useRef();
    React.useEffect(() => void draw(Object.assign(box.current, { figure })), [figure]);
    return React.createElement("div", { className: "small-plot", ref: box, role: "img", "aria-label": label });
  };

  // A point opens its address or, if it is a group of runs, that group's rows in the table.
  function open({ points: [{ customdata: target }], event }) {
    if (!target) return;
    if (target.startsWith("#")) {
      wattline.setView({ open: target.slice(1) });
      document.querySelector(".runs").scrollIntoView({ block: "nearest" });
    } else if (event.ctrlKey || event.metaKey) window.open(target);
    else location.assign(target);
  }

  // A picture is for a paper, so it is always light.
  wattline.commands["plot-picture"] = (button) => {
    const [card, { format }] = [button.closest(".card"), button.dataset];
    const options = { ...PICTURE, format, filename: card.id, scale: format === "png" ? 3 : 1 };
    Plotly.downloadImage(themed(card.querySelector(".small-plot").figure, false), options);
  };
}

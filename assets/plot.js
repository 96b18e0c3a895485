// Has plotly draw the plots of components/plot.py, and handles their clicks and pictures.
{
  const CONFIG = { responsive: true, displayModeBar: false, showSendToCloud: false };

  async function draw(plot) {
    await wattline.loadPlotly();
    const first = !plot.on;
    await Plotly.react(plot, { ...wattline.themed(plot.figure), config: CONFIG });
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

  wattline.commands["plot-picture"] = (button) => {
    const card = button.closest(".card");
    wattline.savePicture(card.querySelector(".small-plot").figure, card.id, button.dataset.format);
  };
}

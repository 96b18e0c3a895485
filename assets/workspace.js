// The plots of the workspace (components/workspace/plots.py).
{
  const h = React.createElement;
  const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true };
  const PICTURE = { width: 760, height: 480 };
  const COLOR_PAIR = /"light-dark\((#\w+|rgba\([^)]*\)), (#\w+|rgba\([^)]*\))\)"/g;
  const drawn = new WeakMap(); // each plot's figure as JSON, with both themes' colours

  const themed = (json, dark) => JSON.parse(json.replace(COLOR_PAIR, dark ? '"$2"' : '"$1"'));

  // A run's dot opens its page, and a group's opens its rows in the table.
  function open({ points: [{ customdata: target }], event }) {
    if (!target) return;
    if (target.startsWith("#")) {
      wattline.setView({ open: target.slice(1) });
      document.querySelector(".runs").scrollIntoView({ block: "nearest" });
    } else if (event.ctrlKey || event.metaKey) window.open(target);
    else location.assign(target);
  }

  async function draw(element) {
    await wattline.loadPlotly();
    // What the user can see is painted first.
    if (!wattline.isInWindow(element) && !document.hidden) {
      await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    }
    if (!element.isConnected) return;
    const first = !element.on;
    const { data, layout } = themed(drawn.get(element), wattline.isDark());
    const done = Plotly.react(element, data, layout, first ? CONFIG : undefined);
    if (first) {
      element.on("plotly_click", open);
      element.on("plotly_hover", ({ points }) => element.classList.toggle("over", !!points[0].customdata));
      element.on("plotly_unhover", () => element.classList.remove("over"));
    }
    await done;
    element.dataset.drawn = performance.now();
  }

  wattline.Plot = ({ data }) => {
    const box = React.useRef();
    const json = JSON.stringify(data);
    React.useEffect(() => {
      drawn.set(box.current, json);
      draw(box.current);
    }, [json]);
    React.useEffect(() => {
      const element = box.current;
      return () => element.on && Plotly.purge(element);
    }, []);
    const label = `${data.layout.yaxis.title.text} against ${data.layout.xaxis.title.text}`;
    return h("div", { className: "sweep-plot", role: "img", "aria-label": label }, h("div", { ref: box }));
  };

  document.addEventListener("wattline-theme", () => {
    document.querySelectorAll(".sweep-plot > div").forEach(draw);
  });

  // A picture is for a paper, so it is always light.
  wattline.commands["plot-picture"] = (button) => {
    const card = button.closest(".card");
    const { format } = button.dataset;
    const { data, layout, keys } = themed(drawn.get(card.querySelector(".sweep-plot > div")), false);
    const legend = { orientation: "h", yref: "container", y: 0.01, yanchor: "bottom" };
    layout.xaxis.automargin = layout.yaxis.automargin = true;
    const figure = {
      data: [...data.map((trace) => ({ ...trace, showlegend: false })), ...keys],
      layout: { ...layout, showlegend: true, legend },
    };
    const options = { format, filename: card.id, scale: format === "png" ? 3 : 1, ...PICTURE };
    Plotly.downloadImage(figure, options);
  };
}

// Asks the server for the chart's view, and has plotly draw the answer (components/timeline_panel.py).
{
  const { signal } = wattline;
  // assets/chart.js does the zooming and assets/crosshair.js the values, so plotly only draws.
  const CONFIG = { staticPlot: true, displayModeBar: false, showSendToCloud: false };
  const area = () => document.querySelector(".chart");
  const plot = document.createElement("div"); // it outlives a page, since redrawing is the quicker
  const addressed = () => location.search.slice(1);
  const isAddressed = (query) => wattline.chartPart(query) === wattline.chartPart(addressed());
  let widthPx; // as last measured, since measuring makes the browser lay the page out
  let received = null; // the latest answer
  let drawn = null; // the answer on the screen
  let ahead = null; // a view that the user may be about to choose: its query, and then its answer

  let loading;
  wattline.loadPlotly = () =>
    (loading ??= new Promise((onload, onerror) => {
      const path = "_dash-component-suites/plotly/package_data/plotly.min.js";
      const src = `${wattline.prefix}${path}?m=${wattline.config.plotly_version}`;
      const script = Object.assign(document.createElement("script"), { src, onload, onerror });
      document.head.append(script);
    }));
  if (location.pathname !== wattline.prefix) wattline.loadPlotly();

  const ask = (query) => signal("view", { query, at: Math.random() });

  // Fetches a view without showing it.
  wattline.fetchAhead = (query) => {
    if (ahead?.query === query) return;
    ahead = { query };
    ask(query);
  };

  // Shows the view that the address holds.
  wattline.redraw = () => {
    const fetched = ahead && isAddressed(ahead.query) ? ahead : null;
    ahead = null;
    area()?.classList.add("busy");
    if (fetched?.answer) draw(fetched.answer);
    else if (!fetched || wattline.failing) ask(addressed());
  };

  wattline.dropAhead = () => ahead && wattline.redraw();

  // Asks for a Patch with what a growing run has added to the chart.
  wattline.redrawGrown = (revision) => signal("revision", { revision, held: received?.key });

  function receive(answer) {
    // Dash patches the latest answer. If that is not the one we named, the result is wrong.
    const misapplied = answer.base && answer.base !== received?.key;
    received = misapplied ? null : answer;
    if (misapplied) return ask(answer.query);
    if (isAddressed(answer.query)) draw(answer);
    else if (answer.query === ahead?.query) ahead.answer = answer;
  }

  async function draw(answer) {
    drawn = answer;
    if (!window.Plotly) await wattline.loadPlotly();
    if (answer !== drawn || !plot.isConnected) return;
    const { data, layout } = wattline.themed(answer);
    await Plotly.react(plot, data, { ...layout, width: widthPx }, plot.on ? undefined : CONFIG);
    if (!plot.isConnected || area().closest("[data-reading]")) return;
    const first = !plot.dataset.drawn;
    plot.dataset.drawn = performance.now();
    area().classList.remove("busy");
    // The tooltip and the figures around the chart wait until it has been painted.
    requestAnimationFrame(() => {
      setTimeout(wattline.showValues);
      setTimeout(wattline.signalQuery, 1);
      if (!first) setTimeout(() => signal("drawn"), 1);
    });
    document.dispatchEvent(new Event("wattline-drawn"));
  }

  wattline.Chart = ({ id, figure }) => {
    const box = React.useRef();
    React.useLayoutEffect(() => {
      delete plot.dataset.drawn;
      box.current.append(plot);
    }, []);
    React.useLayoutEffect(() => void (figure ? receive(figure) : (received = null)), [figure]);
    return React.createElement("div", { id, ref: box, className: "drawing" });
  };

  document.addEventListener("wattline-theme", () => drawn && draw(drawn));
  const screen = () => ({ width: (widthPx = area().clientWidth) });
  const remeasure = () => area() && area().clientWidth !== widthPx && signal("screen", screen());
  let resizing;
  const resizes = new ResizeObserver(() => {
    clearTimeout(resizing);
    resizing = setTimeout(remeasure, 120);
  });

  dash_clientside.wattline.measure = async () => {
    wattline.loadPlotly();
    while (!area()) await wattline.sleep(5);
    resizes.disconnect();
    resizes.observe(area());
    return screen();
  };
}

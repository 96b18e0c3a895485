// The lines of the Log tab (components/tabs/log.py), and their links to and from the chart.
{
  const h = React.createElement;
  const NEAR_PX = 12;
  const DOUBLE_CLICK_MS = 250;
  const NO_PLACE = { file: null, top: null, line: null, find: null, at: null, value: null, of: null };
  let reveal = false; // the next selected line came from the chart, and may be below the window

  const part = (each, key) =>
    typeof each === "string" ? each : h("mark", { key, className: each[1], title: each[2] }, each[0]);

  wattline.LogLines = ({ data: { lines, file, selected, group, searching, atEnd, live } }) => {
    const box = React.useRef();
    const atBottom = React.useRef(true);
    const selectedAt = lines.find((line) => line.number === selected)?.at;

    // A new page starts at its selected line, its end or its top.
    React.useLayoutEffect(() => {
      const [list, row] = [box.current, box.current.querySelector(".selected")];
      if (!row) {
        if (!live || atBottom.current) list.scrollTop = atEnd ? list.scrollHeight : 0;
        return;
      }
      const below = row.offsetTop - list.scrollTop;
      if (below < 0 || below > list.clientHeight - 20)
        list.scrollTop = row.offsetTop - list.clientHeight / 3;
    }, [file, selected, atEnd, lines[0]?.number, atEnd && lines.at(-1)?.number]);
    React.useEffect(() => {
      if (reveal) box.current.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
      reveal = false;
    }, [lines]);
    React.useEffect(() => {
      wattline.pinCrosshair(selectedAt, group);
      return () => wattline.pinCrosshair();
    }, [selectedAt, group]);

    function choose(line) {
      if (!getSelection().isCollapsed) return; // the user is selecting text
      const chart = wattline.chart();
      const [first, last] = [chart?.start, chart?.end].map((x) => chart?.along("timeline", x, group));
      const unzoom = line.at != null && (line.at < first || line.at > last);
      const place = { ...NO_PLACE, file, line: line.number, top: searching ? null : lines[0].number };
      wattline.setView(unzoom ? { ...place, from: null, to: null, last: null } : place);
    }

    const rows = lines.map((line) => {
      const className = line.number === selected ? "line selected" : "line";
      const number = h("button", { type: "button", "aria-label": `Line ${line.number}` }, line.number);
      const tag = line.tag && h("span", { className: "badge" }, line.tag);
      const text = h("code", null, tag, ...line.parts.map(part));
      return h("div", { key: line.number, className, onClick: () => choose(line) }, number, text);
    });
    const onScroll = ({ currentTarget: list }) =>
      (atBottom.current = list.scrollHeight - list.scrollTop - list.clientHeight < 30);
    const attributes = { className: "log", tabIndex: 0, role: "group", "aria-label": file };
    const style = { "--digits": String(lines.at(-1)?.number ?? 1).length };
    return h("div", { ...attributes, ref: box, style, onScroll, "data-follows": live ? "" : null }, rows);
  };

  // Returns the drawn point that is nearest to a pixel of the chart's area.
  function nearestPoint(chart, px, py) {
    let best = null;
    const row = chart.meta.rows.find((each) => py <= each.top + each.height);
    for (const line of row?.lines ?? []) {
      const trace = chart.data[line.trace - (line.smoothed ? 1 : 0)];
      const [xs, ys] = [trace.x, trace.y].map(wattline.unpack);
      const [low, high] = row.scale.range;
      xs.forEach((x, i) => {
        const y = row.scale.type === "log" ? Math.log10(ys[i]) : ys[i];
        const top = row.top + ((high - y) / (high - low)) * row.height;
        const distance = Math.hypot(chart.toPx(x) - px, top - py);
        if (distance < (best?.distance ?? Infinity))
          best = { distance, at: chart.along("timeline", x, row.group), value: ys[i], of: line.label };
      });
    }
    return best;
  }

  // With the Log tab open any click picks a point. Otherwise it takes a mouse click right on one.
  let waiting;
  wattline.clickChart = (event) => {
    const chart = wattline.chart();
    const area = chart.area.getBoundingClientRect();
    const point = nearestPoint(chart, event.clientX - area.left, event.clientY - area.top);
    const hasLogTab = document.querySelector('.tabs .strip [href*="tab=log"]');
    if (!point || point.at === undefined || !hasLogTab) return;
    const { distance, ...place } = point;
    const exact = distance <= NEAR_PX && event.pointerType !== "touch";
    if (!exact && !document.querySelector(".log")) return;
    clearTimeout(waiting);
    waiting = setTimeout(() => {
      reveal = true;
      wattline.setView({ tab: "log", ...NO_PLACE, ...place });
    }, DOUBLE_CLICK_MS);
  };
  wattline.on("dblclick", ".chart", () => clearTimeout(waiting));
}

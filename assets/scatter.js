// Draws a plot of components/workspace/plot_card.py as SVG, for the page and for a picture alike.
// Plotly takes longer over one such plot than over a run's whole chart.
{
  const { svgNode: node } = wattline;
  const FONT_PX = 12;
  const LINE_PX = 18;
  const KEY_PX = 30;
  const TILTED_LABEL_PX = 120;
  const TILT_DEGREES = 35;
  // Each outline is about 2 across, around 0.
  const SHAPES = {
    circle: "M1 0A1 1 0 1 1-1 0A1 1 0 1 1 1 0Z",
    square: "M-.9-.9H.9V.9H-.9Z",
    diamond: "M0-1.25L1.25 0L0 1.25L-1.25 0Z",
    "triangle-up": "M0-1.3L1.25 .85H-1.25Z",
    "triangle-down": "M0 1.3L1.25-.85H-1.25Z",
    pentagon: "M0-1.15L1.1-.35L.68 .93H-.68L-1.1-.35Z",
    x: "M-1-1L1 1M-1 1L1-1",
    cross: "M-1.2 0H1.2M0-1.2V1.2",
  };

  const ruler = document.createElement("canvas").getContext("2d");
  const widthPx = (text) => ruler.measureText(text).width;
  const rounded = (px) => Math.round(px * 100) / 100;

  // Shortens a text in its middle, since a name's end or a unit says as much as its start.
  function fitted(text, roomPx) {
    // An SVG file cannot hold control characters.
    const whole = text.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, "\uFFFD");
    const letters = [...whole];
    let shown = whole;
    for (let kept = Math.min(letters.length >> 1, 80); kept && widthPx(shown) > roomPx; kept--) {
      shown = [...letters.slice(0, kept), "…", ...letters.slice(-kept)].join("");
    }
    return shown;
  }

  function label(text, x, y, anchor = "middle", degrees = 0) {
    const transform = `translate(${rounded(x)} ${rounded(y)}) rotate(${degrees})`;
    return node("text", { transform, "text-anchor": anchor }, text);
  }

  function symbol({ symbol: name, size_px: sizePx = 10, opacity = 1 }, x, y, color, edge) {
    const [d, scale] = [SHAPES[name], sizePx / 2];
    const paint = d.endsWith("Z")
      ? { fill: color, stroke: edge, "stroke-width": 1 / scale }
      : { stroke: color, "stroke-width": 1.6 / scale };
    const transform = `translate(${x} ${y}) scale(${scale})`;
    return node("path", { d, transform, ...paint, "fill-opacity": opacity, "stroke-opacity": opacity });
  }

  const line = (d, stroke, width = 1, dash = "none") =>
    node("path", { d, fill: "none", stroke, "stroke-width": width, "stroke-dasharray": dash });

  function keyParts(key, x, y, colors) {
    return [
      ...(key.dash ? [line(`M${x} ${y}h${KEY_PX}`, key.color, 1.3, key.dash)] : []),
      ...(key.symbol ? [symbol(key, x + (key.dash ? KEY_PX / 2 : 6), y, key.color, colors.card)] : []),
    ];
  }

  // Lays the keys out in centred rows, and returns them with their height.
  function legend({ keys, colors }, width) {
    const rows = [];
    for (const key of keys) {
      const indent = key.dash ? KEY_PX + 6 : 16;
      const text = fitted(key.label, width - indent - 16);
      const size = indent + widthPx(text) + 14;
      if (!rows.length || rows.at(-1).size + size > width) rows.push({ size: 0, keys: [] });
      rows.at(-1).keys.push({ key, text, indent, at: rows.at(-1).size });
      rows.at(-1).size += size;
    }
    const parts = rows.flatMap((row, number) =>
      row.keys.flatMap(({ key, text, indent, at }) => {
        const [x, y] = [rounded((width - row.size) / 2 + 7 + at), (number + 0.5) * LINE_PX];
        return [...keyParts(key, x, y, colors), label(text, x + indent, y + 4, "start")];
      }),
    );
    return { parts, height: rows.length * LINE_PX + 4 };
  }

  const scale = ({ range: [low, high] }, fromPx, toPx) => (value) =>
    rounded(fromPx + ((value - low) / (high - low)) * (toPx - fromPx));

  // Labels that would touch or be cut off are tilted, and those that still touch are left out.
  function xLabels(ticks, toX, width) {
    let all = ticks.map(([at, text]) => ({ x: toX(at), text: fitted(text, TILTED_LABEL_PX) }));
    const half = ({ text }) => widthPx(text) / 2 + 3;
    const fits = (it, n) => it.x - half(it) >= (n ? all[n - 1].x + half(all[n - 1]) : 0) && it.x + half(it) <= width + 3;
    if (all.every(fits)) return { all, tilted: false, height: LINE_PX };
    const angle = (TILT_DEGREES * Math.PI) / 180;
    let lastX = -Infinity;
    all = all.filter(({ x }) => x - lastX >= (FONT_PX + 1) / Math.sin(angle) && (lastX = x));
    all = all.map(({ x, text }) => ({ x, text: fitted(text, (x - FONT_PX / 2) / Math.cos(angle)) }));
    const longest = Math.max(...all.map(({ text }) => widthPx(text)));
    return { all, tilted: true, height: LINE_PX + longest * Math.sin(angle) };
  }

  function layerParts(layer, toX, toY, colors) {
    const marks = layer.marks.filter(Boolean);
    const steps = layer.marks.map((it, n) => it && `${layer.marks[n - 1] ? "L" : "M"}${toX(it.x)} ${toY(it.y)}`);
    const parts = layer.dash ? [line(steps.join(""), colors.muted, 1.3, layer.dash)] : [];
    if (!layer.symbol) return parts;
    const bars = marks.filter((it) => it.sd).flatMap(({ x, y, sd }) => [
      sd.x ? `M${toX(x - sd.x)} ${toY(y)}H${toX(x + sd.x)}` : "",
      sd.y ? `M${toX(x)} ${toY(y - sd.y)}V${toY(y + sd.y)}` : "",
    ]);
    const dots = marks.map(({ x, y, color }) => symbol(layer, toX(x), toY(y), color, colors.card));
    return [...parts, line(bars.join(""), colors.muted), ...dots];
  }

  // Returns the drawing, and each mark that has a symbol with its pixel. The legend adds to `height`.
  wattline.scatter = (plot, width, height) => {
    const { x, y, layers, colors, font } = plot;
    ruler.font = `${FONT_PX}px ${font}`;
    const left = Math.ceil(Math.max(...y.ticks.map(([, text]) => widthPx(text)), 0)) + LINE_PX + 12;
    const [right, top] = [width - 10, 6];
    const toX = scale(x, left, right);
    const { all, tilted, height: labelsPx } = xLabels(x.ticks, toX, width);
    const bottom = Math.floor(height - labelsPx - LINE_PX - 8);
    const toY = scale(y, bottom, top);
    const grid = [
      ...all.map((it) => `M${Math.round(it.x) + 0.5} ${top}V${bottom}`),
      ...y.ticks.map(([at]) => `M${left} ${Math.round(toY(at)) + 0.5}H${right}`),
    ];
    const keys = legend(plot, width);
    const size = { width, height: height + keys.height };
    const svg = node(
      "svg",
      { ...size, viewBox: `0 0 ${width} ${size.height}`, fill: colors.muted, "font-family": font, "font-size": FONT_PX },
      node("rect", { ...size, fill: colors.card }),
      node("path", { d: grid.join(""), stroke: colors.ink, opacity: 0.08 }),
      ...y.ticks.map(([at, text]) => label(text, left - 6, toY(at) + 4, "end")),
      ...all.map((it) => label(it.text, it.x, bottom + 15, ...(tilted ? ["end", -TILT_DEGREES] : []))),
      label(fitted(x.title, right - left), (left + right) / 2, height - 9),
      label(fitted(y.title, height - 8), FONT_PX, Math.max(bottom / 2, Math.min(widthPx(y.title), height) / 2), "middle", -90),
      ...layers.map((layer) => node("g", {}, ...layerParts(layer, toX, toY, colors))),
      node("g", { transform: `translate(0 ${height})` }, ...keys.parts),
    );
    const marks = layers.flatMap((layer) => (layer.symbol ? layer.marks.filter(Boolean) : []));
    return { svg, marks: marks.map((mark) => ({ ...mark, px: [toX(mark.x), toY(mark.y)] })) };
  };
}

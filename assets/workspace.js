// Puts the workspace's plots on the page, with their tooltips, clicks and pictures.
{
  const { on, scatter } = wattline;
  const h = React.createElement;
  const HEIGHT_PX = 300;
  const NEAR_PX = 20;
  const PICTURE_PX = [760, 440];
  const PNG_SCALE = 3;

  // A plot's element holds `plot` as the server sent it, and `marks` as they were drawn.
  function draw(element) {
    if (!element.widthPx) return;
    const { svg, marks } = scatter(element.plot, element.widthPx, HEIGHT_PX);
    element.firstChild.replaceChildren(svg);
    element.marks = marks;
    showTooltip(element, null); // its figures may be out of date
    element.dataset.drawn = performance.now();
  }

  const resizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) {
      if (target.widthPx === Math.floor(contentRect.width)) continue;
      target.widthPx = Math.floor(contentRect.width);
      // Drawing changes its height, which the browser forbids while it reports sizes.
      requestAnimationFrame(() => draw(target));
    }
  });

  wattline.Plot = ({ data }) => {
    const box = React.useRef();
    React.useLayoutEffect(() => {
      box.current.plot = data;
      draw(box.current);
    }, [data]);
    React.useEffect(() => {
      const element = box.current;
      resizes.observe(element);
      return () => resizes.unobserve(element);
    }, []);
    const drawing = h("div", { role: "img", "aria-label": `${data.y.title} against ${data.x.title}` });
    return h("div", { className: "sweep-plot", ref: box }, drawing, h("div", { className: "tooltip" }));
  };

  // Of marks that are equally near, the one on top wins.
  function nearest(element, { clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    const distance = ({ px: [x, y] }) => Math.hypot(left + x - clientX, top + y - clientY);
    const near = (element.marks ?? []).filter((mark) => distance(mark) <= NEAR_PX);
    return near.reduce((best, mark) => (distance(mark) <= distance(best) ? mark : best), near[0]);
  }

  function showTooltip(element, mark) {
    element.classList.toggle("pointed", !!mark);
    element.classList.toggle("over", !!mark?.target);
    if (!mark) return;
    const [tooltip, [x, y]] = [element.lastChild, mark.px];
    const lines = mark.text.map((textContent) => Object.assign(document.createElement("div"), { textContent }));
    tooltip.replaceChildren(...lines);
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const left = Math.max(Math.min(x - width / 2, element.widthPx - width), 0);
    Object.assign(tooltip.style, { left: `${left}px`, top: `${y > height + 12 ? y - height - 12 : y + 12}px` });
  }

  on("pointermove", ".sweep-plot", (element, event) => showTooltip(element, nearest(element, event)));
  on("pointerout", ".sweep-plot", (element) => showTooltip(element, null));

  // A run's dot opens its page, and a group's opens its rows in the table.
  on("click", ".sweep-plot", (element, event) => {
    const target = nearest(element, event)?.target;
    if (!target) return;
    if (target.startsWith("#")) {
      wattline.setView({ open: target.slice(1) });
      document.querySelector(".runs").scrollIntoView({ block: "nearest" });
    } else if (event.ctrlKey || event.metaKey) window.open(target);
    else location.assign(target);
  });

  // A picture is for a paper, so it is always light.
  function lightSvg(plot) {
    const { svg } = scatter(plot, ...PICTURE_PX);
    for (const element of [svg, ...svg.querySelectorAll("*")]) {
      for (const attribute of element.attributes) {
        attribute.value = attribute.value.replace(/^light-dark\((#\w+), .*/, "$1");
      }
    }
    return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  }

  async function asPng(svg) {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(svg) });
    await image.decode();
    const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.convertToBlob();
  }

  wattline.commands["plot-picture"] = async (button) => {
    const [card, { format }] = [button.closest(".card"), button.dataset];
    const svg = lightSvg(card.querySelector(".sweep-plot").plot);
    const href = URL.createObjectURL(format === "png" ? await asPng(svg) : svg);
    Object.assign(document.createElement("a"), { href, download: `${card.id}.${format}` }).click();
  };
}

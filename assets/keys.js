// The keys that components/help.py lists.
{
  const zoomIn = () => wattline.zoom(0.5, wattline.pointedX());
  const zoomOut = () => wattline.zoom(2, wattline.pointedX());
  const [left, right] = [() => wattline.pan(-0.25), () => wattline.pan(0.25)];
  const ANYWHERE = {
    ...{ w: zoomIn, "+": zoomIn, "=": zoomIn, s: zoomOut, "-": zoomOut, a: left, d: right },
    ",": () => wattline.nudge(-0.01),
    ".": () => wattline.nudge(0.01),
    0: () => wattline.commands.reset(),
    "?": () => wattline.openDialog("help"),
    n: () => wattline.openDialog("add-note"),
  };
  const ON_THE_CHART = { arrowleft: left, arrowright: right };
  const TYPED_INTO = "input:not([type=checkbox], [type=radio], [type=range]), select, dialog";

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest(TYPED_INTO)) return;
    const key = event.key.toLowerCase();
    const act = (event.target.closest(".chart") && ON_THE_CHART[key]) || ANYWHERE[key];
    if (!act || !(wattline.chart() || key === "?")) return;
    event.preventDefault();
    act();
  });
}

// The ticked runs are the address's `run` parameters. A box stands for one run, a group or all.
{
  const { on, commands } = wattline;
  const ticked = () => new Set(wattline.params().getAll("run"));
  const runsOf = (box) => box.dataset.ticks.split(",");

  function show() {
    const count = document.getElementById("tick-count");
    if (!count) return;
    const ids = ticked();
    for (const box of document.querySelectorAll("[data-ticks]")) {
      box.checked = runsOf(box).every((id) => ids.has(id));
      box.indeterminate = !box.checked && runsOf(box).some((id) => ids.has(id));
    }
    const text = ids.size ? `${ids.size.toLocaleString("en")} ticked` : "";
    if (count.textContent !== text) count.textContent = text;
  }
  function tick(ids) {
    wattline.setView({ run: [...ids] });
    show();
  }

  on("change", "[data-ticks]", (box) => {
    const ids = ticked();
    for (const id of runsOf(box)) ids[box.checked ? "add" : "delete"](id);
    tick(ids);
  });
  commands.untick = () => tick([]);
  new MutationObserver(show).observe(document.body, { childList: true, subtree: true });
}

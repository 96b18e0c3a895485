// The card that shows how a log is read (components/reading_card.py), by keyboard and from afar.
{
  const opener = () => document.querySelector(".check [aria-expanded=true]");

  // The card may be yet to arrive, so it is its place that comes into view and takes the focus.
  wattline.showCard = () => {
    const place = document.getElementById("reading-card");
    place.focus({ preventScroll: true });
    place.scrollIntoView();
  };

  document.addEventListener("click", ({ target }) => {
    if (opener() && !target.closest(".editor, a[data-view]")) wattline.setView({ edit: null });
  });
  wattline.on("keydown", ".check", (_card, event) => {
    if (event.key === " " && event.target.matches("a[role=button]")) {
      event.preventDefault();
      event.target.click();
    } else if (event.key === "Escape" && opener()) {
      opener().focus();
      wattline.setView({ edit: null });
    }
  });
}

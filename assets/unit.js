// The page's unit of energy. It is kept in the address, and remembered for the next page.
{
  const address = new URL(location);
  const unit = (address.searchParams.get("unit") ?? localStorage.unit) === "J" ? "J" : "Wh";
  wattline.unit = document.documentElement.dataset.unit = unit;
  if (unit === "J") {
    address.searchParams.set("unit", unit);
    history.replaceState(null, "", address);
  }

  wattline.commands.unit = () => {
    const next = new URL(location);
    localStorage.unit = unit === "J" ? "Wh" : "J";
    next.searchParams.set("unit", localStorage.unit);
    location.replace(next);
  };
}

// Shows an error when a request of Dash's fails. Dash shows none, and the page would wait forever.
{
  const send = window.fetch;
  const NO_UPDATE = 204;

  async function problem(response) {
    if (!response) return "The connection to the server is lost. Try again in a moment.";
    return wattline.refusal(response.status, await response.json().catch(() => ({})));
  }

  window.fetch = async (address, options) => {
    if (!String(address).includes("_dash-update-component")) return send(address, options);
    const withUnit = new URL(address, location);
    if (wattline.unit === "J") withUnit.searchParams.set("unit", "J"); // for components/energy_unit.py
    const response = await send(withUnit, options).catch(() => null);
    if (response?.ok) {
      if (wattline.failing) wattline.showError();
      wattline.failing = false;
      return response;
    }
    wattline.failing = true;
    wattline.showError(await problem(response));
    for (const waiting of document.querySelectorAll(".busy, .sending")) {
      waiting.classList.remove("busy", "sending");
    }
    return new Response(null, { status: NO_UPDATE });
  };
}

// Keeps a page current: a run that grows, a run that is being read, and the list of runs.
{
  const { api, signal, sleep } = wattline;
  const PULSE_MS = 500;
  const PART_MS = 3_000;
  const DIGEST_MS = 10_000;
  const DRAW_TIMEOUT_MS = 5_000;

  // Slow panels are not refreshed while someone is using them.
  const inUse = () =>
    document.querySelector(
      "dialog[open], .menu[open], .pane details[open], .banner details[open], .editor",
    ) || document.activeElement.closest(".pane:not(#comparison *), .check select, #run-list :focus-visible");

  function showState(state, text) {
    const badge = document.querySelector(".pulse");
    if (!badge || badge.textContent === text) return;
    badge.dataset.state = state;
    badge.textContent = text;
  }

  const drawing = () =>
    Promise.race([
      new Promise((done) => document.addEventListener("wattline-drawn", done, { once: true })),
      sleep(DRAW_TIMEOUT_MS),
    ]);

  // New rows seldom change a range that ends before them, so it is redrawn less often.
  const showsThePast = () => wattline.chart()?.end < wattline.chart()?.meta.job[1];

  let last = null;
  let [drawnRevision, drawnAt] = [null, 0];
  let digestedAt = performance.now();

  async function followRun(page) {
    const pulse = await api("GET", `runs/${page.dataset.run}/_pulse`, null, AbortSignal.timeout(15_000));
    const before = last;
    last = pulse;
    const hasChart = Boolean(document.querySelector(".chart"));
    const state = pulse.growing ? "" : "resting";
    const isOutdated = (pulse.drawable && !hasChart) || state !== page.dataset.live;
    if (page.dataset.run !== "live" && isOutdated && !inUse()) {
      page.dataset.live = state;
      return signal("address", wattline.address());
    }
    if (pulse.silence) showState("stalled", `No new data for ${pulse.silence}`);
    else showState("live", "Live");
    if (pulse.outline !== before?.outline) signal("outline", pulse.outline);
    const fresh = pulse.revision !== before?.revision;
    if (performance.now() - digestedAt > DIGEST_MS && !inUse()) {
      digestedAt = performance.now();
      signal("digest");
    }
    if (fresh && document.querySelector(".log[data-follows]")) signal("lists");
    const waits = showsThePast() && performance.now() - drawnAt < DIGEST_MS && pulse.outline === before?.outline;
    if (pulse.revision !== drawnRevision && hasChart && !waits) {
      [drawnRevision, drawnAt] = [pulse.revision, performance.now()];
      wattline.redrawGrown(pulse.revision);
      await drawing(); // one at a time: Dash drops an answer that a newer request overtakes
    }
  }

  async function followReading(page) {
    const progress = await api("GET", `runs/${page.dataset.reading}/progress`);
    page.querySelector("progress").value = progress.fraction;
    // Each drawing takes time from the reading, so there are few.
    if (!progress.done && performance.now() - drawnAt > PART_MS) {
      if (drawnAt) signal("revision");
      drawnAt = performance.now();
    }
    if (!progress.done) return;
    signal("address", wattline.address());
    for (let waited = 0; page.dataset.reading && page.isConnected && waited < 100; waited++)
      await sleep(50);
  }

  async function followList(list) {
    await sleep(1000 * list.dataset.refreshS);
    if (!inUse()) signal("digest");
  }

  async function keepCurrent() {
    let lost = false;
    for (;;) {
      const started = performance.now();
      const [live, reading, list] = ["live", "reading", "refresh-s"].map((name) =>
        document.querySelector(`[data-${name}]`),
      );
      try {
        if (reading) await followReading(reading);
        else if (live && !document.hidden) await followRun(live);
        else if (list && !document.hidden) await followList(list);
        if (lost) wattline.showError();
        lost = false;
      } catch (error) {
        const refused = error.status < 500 || error.status === 507;
        showState("lost", refused ? "Not updating" : "Connection lost");
        wattline.showError(refused ? error.message : "The connection to the server is lost. Trying again…");
        lost = true;
        await sleep(refused ? 10_000 : 1_500);
      }
      // After a slow update it rests as long again, which relieves a crowded server.
      const tookMs = performance.now() - started;
      const restMs = live ? Math.max(PULSE_MS - tookMs, Math.min(tookMs, 2 * PULSE_MS)) : 50;
      await sleep(reading ? 20 : Math.max(restMs, 100 - tookMs));
    }
  }
  keepCurrent();
}

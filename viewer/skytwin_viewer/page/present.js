// A presentation only listens: it sends nothing to its session.
window.skytwin = (() => {
  const byId = (id) => document.getElementById(id);

  function connect(path) {
    const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
    socket.onmessage = (event) => show(JSON.parse(event.data));
    socket.onclose = () => byId("curtain").classList.add("down");
  }

  function show({ now, sky, ...captions }) {
    for (const [id, html] of Object.entries(captions)) byId(id).innerHTML = html;
    if (sky !== undefined) byId("view").style.background = sky;
    if (now === undefined) return;
    byId("app").dataset.phase = now.phase;
    byId("curtain").classList.toggle("down", now.dark);
    byId("clock").textContent = now.clock;
    byId("speed").textContent = now.speed;
    byId("progress").style.scale = `${now.share} 1`;
  }

  // A browser may refuse either, and the presentation goes on without.
  const stayAwake = () => navigator.wakeLock?.request().catch(() => {});
  addEventListener("click", () => document.documentElement.requestFullscreen?.().catch(() => {}));
  addEventListener("visibilitychange", stayAwake);
  addEventListener("keydown", (event) => event.stopPropagation(), { capture: true });
  stayAwake();
  document.title = "SkyTwin";
  return { connect };
})();

// The page holds no state but its address: it sends actions to its session, and shows what comes back.
window.skytwin = (() => {
  const KEYS = {
    " ": ["play"],
    ArrowLeft: ["step", -1],
    ArrowRight: ["step", 1],
    ArrowUp: ["episode", -1],
    ArrowDown: ["episode", 1],
    Home: ["seek", -1e12],
    End: ["seek", 1e12],
    "-": ["faster", -1],
    "+": ["faster", 1],
    "=": ["faster", 1],
    f: ["fault"],
    n: ["event"],
    c: ["camera", "next"],
    o: ["camera", "orbit"],
    m: ["layer", "mesh"],
    g: ["layer", "ghosts"],
    l: ["live"],
    y: ["tab", "next"],
  };
  // The panels whose changes move the list's rows. They wait while a pointer may be aiming at one.
  const LIST = ["patterns", "filters", "episodes"];
  const [AIMING_MS, REACTION_MS] = [2500, 600];
  const byId = (id) => document.getElementById(id);
  const all = (selector) => document.querySelectorAll(selector);
  const draft = document.createElement("template");
  const drawn = new Set();
  const fixedDpr = new URLSearchParams(location.search).get("fixedDpr");
  let socket = null;
  let now = { layers: [] };
  // The address of what is shown, how many the session was asked to open, and the last `now.visit`.
  let address = (location.search || "?") + location.hash;
  let [opened, visit, addressTimer] = [0, null, null];
  // The panels that wait, their timer, and the row that was under a pointer when it came to rest.
  let [waiting, waitTimer, aim] = [{}, null, null];

  function send(action, value = "") {
    if (action !== "select") stopWaiting();
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify([action, String(value)]));
  }

  function connect(path) {
    if (socket) socket.onclose = socket.onmessage = null;
    socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
    socket.onopen = () => {
      waiting = {};
      for (const id of drawn) byId(id).replaceChildren();
      [opened, now] = [0, { layers: [] }];
      open(address);
    };
    socket.onmessage = (event) => show(JSON.parse(event.data));
    socket.onclose = () => tell("The viewer has stopped. Start it again, and this page will rejoin.");
  }

  function open(wanted) {
    [address, visit, opened] = [wanted, null, opened + 1];
    byId("search").value = new URLSearchParams(wanted.split("#")[1]).get("search") ?? "";
    send("open", wanted);
  }

  // A new episode or filter is a step for Back. The moment only replaces the address.
  function followAddress() {
    if (now.opened !== opened) return;
    const isNew = visit !== null && now.visit !== visit;
    if (isNew) writeAddress("replaceState");
    [address, visit] = [now.address, now.visit];
    if (isNew) writeAddress("pushState");
    else if (addressTimer === null) keepAddress();
  }

  // Browsers refuse a page that changes its address more than about three times a second.
  function keepAddress() {
    addressTimer = writeAddress("replaceState") ? setTimeout(keepAddress, 350) : null;
  }

  function writeAddress(how) {
    const url = new URL(address, location.href);
    if (fixedDpr) url.searchParams.set("fixedDpr", fixedDpr);
    if (url.href === location.href) return false;
    history[how](null, "", url);
    return true;
  }

  function show({ now: newer, sky, ...panels }) {
    for (const [id, html] of Object.entries(panels)) {
      if (waitTimer !== null && LIST.includes(id)) {
        waiting[id] = html;
        continue;
      }
      draft.innerHTML = html;
      patch(byId(id), draft.content);
      drawn.add(id);
    }
    if (sky !== undefined) byId("view").style.background = sky;
    const before = now.visit;
    now = newer ?? now;
    showNow();
    followAddress();
    if (now.visit !== before) {
      document.querySelector(".episode.on")?.scrollIntoView({ block: "nearest" });
    }
  }

  function wait({ type, target, buttons }) {
    clearTimeout(waitTimer);
    if (type === "pointermove" || type === "wheel") aim = null;
    waitTimer = setTimeout(() => {
      if (buttons) return;
      aim = { row: target.closest(".episode"), untilMs: performance.now() + REACTION_MS };
      stopWaiting();
    }, AIMING_MS);
  }

  function stopWaiting() {
    const panels = waiting;
    clearTimeout(waitTimer);
    [waiting, waitTimer] = [{}, null];
    if (Object.keys(panels).length) show(panels);
  }

  // In place, so that a live flight's updates cost no click, tooltip or open menu.
  // An element with a `data-key` is moved, and never rewritten as another.
  function patch(parent, wanted) {
    const nodes = [...wanted.childNodes];
    const keyOf = (node) => node?.dataset?.key;
    const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
    nodes.forEach((node, place) => {
      let old = parent.childNodes[place];
      if (!old || keyOf(old) !== keyOf(node)) old = parent.insertBefore(keyed.get(keyOf(node)) ?? node, old);
      if (old.isEqualNode(node) || (old.nodeName === "SELECT" && old === document.activeElement)) return;
      if (old.nodeName !== node.nodeName || !node.attributes || node.nodeName === "SELECT") {
        return old.replaceWith(node);
      }
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patch(old, node);
    });
    while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  }

  function write(element, text) {
    if (element.textContent !== String(text ?? "")) element.textContent = text;
  }

  function showNow() {
    const mark = (selector, isOn) => {
      for (const button of all(selector)) {
        button.classList.toggle("on", isOn(button.value));
        button.ariaPressed = isOn(button.value);
      }
    };
    mark("#play", () => Boolean(now.playing));
    mark("#live", () => Boolean(now.following));
    mark("#cameras button", (value) => value === now.camera);
    mark("#layers button", (value) => now.layers.includes(value));
    mark(`.episode.on, .episode[value="${now.episode}"]`, (value) => value === now.episode);
    byId("to-fault").disabled = now.fault == null;
    byId("live").hidden = !now.live;
    if (document.activeElement !== byId("speed")) byId("speed").value = now.speed;
    mark("#tabs button", (value) => value === now.tab);
    for (const tab of all("[data-tab]")) tab.hidden = tab.dataset.tab !== (now.tab ?? "flight");
    for (const button of all("button[data-start]")) button.disabled = now.busy?.includes(button.dataset.start);
    for (const element of all("[data-text]")) write(element, now.text?.[element.dataset.text]);
    for (const axis of all(".axis")) {
      const { start, end } = axis.dataset;
      axis.querySelector(".playhead").style.left = `${(100 * (now.t - start)) / (end - start)}%`;
    }
    followEvents();
    tell(now.message);
  }

  // The last event that has happened is lit, and kept in sight unless the pointer is on the list.
  function followEvents() {
    const list = byId("events");
    const lit = list.querySelector(".on");
    const latest = [...list.children].findLast((row) => Number(row.value) <= now.t + 1e-6) ?? null;
    if (latest === lit) return;
    lit?.classList.remove("on");
    latest?.classList.add("on");
    if (!list.matches(":hover")) list.scrollTop = (latest?.offsetTop ?? 0) - list.clientHeight / 2;
  }

  function tell(text) {
    write(byId("message"), text);
    byId("message").hidden = !text;
  }

  // The axis is measured once, as a live flight stretches it in mid-drag.
  function scrub(down) {
    const axis = down.target.closest(".axis");
    if (!axis || down.button !== 0) return;
    if (down.target.dataset.t) return send("seek", down.target.dataset.t);
    const { left, width } = axis.getBoundingClientRect();
    const [start, end] = [Number(axis.dataset.start), Number(axis.dataset.end)];
    const seek = (event) => send("seek", start + ((event.clientX - left) / width) * (end - start));
    const dragging = new AbortController();
    addEventListener("pointermove", seek, { signal: dragging.signal });
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, () => dragging.abort(), { signal: dragging.signal });
    }
    down.preventDefault();
    seek(down);
  }

  async function copyLink() {
    const link = new URL(address, location.href).href;
    writeAddress("replaceState");
    try {
      await navigator.clipboard.writeText(link);
      byId("copy-link").textContent = "Copied";
    } catch {
      byId("copy-link").textContent = "In the address bar";
    }
    setTimeout(() => (byId("copy-link").textContent = "Copy link"), 2000);
  }

  function click(event) {
    // A click just after the rows moved was meant for the row that was there before.
    const aimed = event.detail && performance.now() < aim?.untilMs && byId("episodes").matches(":hover") && aim.row;
    const button = aimed || event.target.closest("#app button");
    if (event.target === byId("help")) byId("help").close();
    if (!button) return;
    if (button.dataset.do) send(button.dataset.do, button.value);
    if (button.id === "copy-link") copyLink();
    if (button.id === "help-open") byId("help").showModal();
    if (button.dataset.start) {
      const menus = [...button.closest("section").querySelectorAll("select")];
      send(button.dataset.start, menus.map((menu) => menu.value).join(":"));
    }
    if (event.detail) button.blur(); // After a mouse click, Space should play, not click again.
  }

  function press(event) {
    const typing = event.target.matches("input, select");
    const clicking = event.key === " " && event.target.matches("button");
    if (typing || clicking || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "?") byId("help").showModal();
    const [action, value] = KEYS[event.key] ?? KEYS[event.key.toLowerCase()] ?? [];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation(); // viser would turn the camera with the arrows.
    send(action, action === "step" && event.shiftKey ? 10 * value : value);
  }

  addEventListener("popstate", () => open((location.search || "?") + location.hash));
  addEventListener("beforeunload", () => writeAddress("replaceState"));
  addEventListener("click", click);
  addEventListener("pointerdown", scrub);
  addEventListener("keydown", press, { capture: true });
  addEventListener("change", ({ target }) => {
    if (!target.matches("select[data-do]")) return;
    send(target.dataset.do, target.value);
    target.blur();
  });
  for (const name of ["pointermove", "pointerdown", "pointerup", "wheel"]) {
    byId("episodes").addEventListener(name, wait, { passive: true });
  }
  byId("episodes").addEventListener("pointerleave", stopWaiting);
  byId("search").addEventListener("input", ({ target }) => send("search", target.value));
  writeAddress("replaceState"); // viser cannot connect from an address with a `#` and no `?`.
  document.title = "SkyTwin";
  return { connect };
})();

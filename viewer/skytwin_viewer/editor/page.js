// The page keeps nothing: it sends actions to the editor, and shows what comes back, as text.
window.skytwin = (() => {
  const KINDS = ["landmark", "object", "building", "road", "region"];
  const KEYS = {
    ...Object.fromEntries(["select", ...KINDS, "scale"].map((tool, n) => [n + 1, ["tool", tool]])),
    enter: ["finish"],
    escape: ["cancel"],
    backspace: ["delete"],
    delete: ["delete"],
    f: ["frame"],
    o: ["frame", "all"],
    t: ["frame", "above"],
    m: ["layer", "mesh"],
  };
  const CONTROL_KEYS = { s: ["save"], z: ["undo"], y: ["redo"] };
  const STILL_PX = 4;
  const byId = (id) => document.getElementById(id);
  const pixel = (event) => [event.clientX, event.clientY];
  const held = [];
  let socket, now, pressed, pointer, dragged, fading;
  let [marks, version, sent, scalingUntil] = [[], 0, 0, 0];

  function send(action, value = "") {
    if (socket?.readyState !== WebSocket.OPEN) return;
    socket.send(JSON.stringify([action, String(value)]));
    sent += 1;
  }

  // What a click or a key means depends on the answer to the one before: a letter may belong to
  // the name of a mark that is still being made. So each waits for that.
  const isWaiting = () => now?.done < sent;

  function inTurn(...steps) {
    held.push(...steps);
    while (held.length && !isWaiting()) held.shift()();
  }

  function connect(path) {
    socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
    sent = scalingUntil = 0;
    socket.onmessage = (event) => show(JSON.parse(event.data));
    socket.onclose = () => {
      // An import stops the editor as soon as the scale is set, and that is no failure.
      const done = !byId("message").hidden && !now.failed && now.message;
      tell(`${done ? `${done}. ` : ""}The editor has stopped. You can close this page.`, !done, true);
    };
  }

  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  function button(action, value, on, ...children) {
    const element = make("button", { value, className: on ? "on" : "", ariaPressed: on }, ...children);
    element.dataset.do = action;
    return element;
  }

  function show(news) {
    const before = now;
    [marks, now] = [news.marks ?? marks, news.now ?? now];
    if (news.sky) byId("view").style.background = news.sky;
    if ("status" in news) byId("status").innerHTML = news.status; // Escaped by its template.
    if (news.layers) {
      byId("layers").replaceChildren(...Object.entries(news.layers).map(([name, on]) => button("layer", name, on, name)));
    }
    if (!now || !(news.now || news.marks)) return;
    version += 1;
    const reselected = now.selected?.id !== before?.selected?.id;
    if (news.marks || reselected) showList();
    if (reselected) byId("marks").querySelector(".on")?.scrollIntoView({ block: "nearest" });
    showScene();
    showChosen(reselected, before && now.naming !== before.naming);
    showScale(now.measured !== before?.measured);
    if (now.done >= scalingUntil) tell(now.message, now.failed);
    inTurn();
  }

  function showList() {
    const wanted = byId("search").value.toLowerCase();
    const rows = KINDS.flatMap((kind) => {
      const own = marks.filter((mark) => mark.kind === kind && mark.name.toLowerCase().includes(wanted));
      const icon = byId("tools").querySelector(`.${kind} svg`);
      const row = ({ id, name }) => button("select", id, id === now.selected?.id, icon.cloneNode(true), make("span", {}, name));
      const heading = make("h3", {}, `${kind}s`, make("span", {}, own.length));
      return own.length ? [make("div", { className: kind }, heading, ...own.map(row))] : [];
    });
    const none = marks.length ? "No mark has that name." : "Nothing is marked yet. Tasks are made from what you mark.";
    byId("marks").replaceChildren(...(rows.length ? rows : [make("p", { className: "quiet" }, none)]));
  }

  function showScene() {
    for (const id of ["scene", "path", "hint"]) byId(id).textContent = now[id];
    for (const id of ["undo", "redo"]) byId(id).disabled = !now[id];
    for (const tool of byId("tools").children) tool.classList.toggle("on", (tool.ariaPressed = tool.value === now.tool));
    byId("view").classList.toggle("drawing", now.tool !== "select");
    byId("unscaled").hidden = now.scaled;
    byId("unsaved").textContent = now.unsaved ? `${now.unsaved} not yet saved to` : "Saves to";
    byId("unsaved").classList.toggle("on", now.unsaved > 0);
    document.title = `${now.unsaved ? "• " : ""}${now.scene} · SkyTwin`;
  }

  function showChosen(reselected, isNew) {
    const mark = now.selected;
    byId("chosen").hidden = !mark;
    if (!mark) return;
    byId("chosen").className = mark.kind;
    for (const id of ["kind", "size", "caveat"]) byId(id).textContent = mark[id];
    // A line would otherwise break after a flag's dashes.
    byId("command").replaceChildren(...mark.command.split(" ").flatMap((word) => [" ", make("span", {}, word)]).slice(1));
    byId("tasks").replaceChildren(...mark.tasks.map((task) => make("span", { className: "tag" }, task)));
    for (const field of [byId("name"), byId("description")]) {
      field.parentElement.hidden = mark[field.id] === null;
      if (reselected || (field !== document.activeElement && now.done === sent)) field.value = mark[field.id];
      field.dataset.mark = mark.id;
    }
    if (isNew) focusOn(byId("name"));
  }

  function showScale(remeasured) {
    byId("scaling").hidden = now.tool !== "scale";
    byId("measured").textContent = now.measured ? `${now.measured} apart` : "Click two points";
    [byId("rescale").hidden, byId("fixed").hidden] = [!now.scalable, now.scalable];
    byId("distance").disabled = byId("set-scale").disabled = !now.measured;
    if (remeasured && now.measured) focusOn(byId("distance"));
  }

  function focusOn(field) {
    field.focus();
    field.select();
  }

  // This sends what was typed.
  function leaveField() {
    document.activeElement.blur();
  }

  function tell(text, failed = false, lasting = false) {
    clearTimeout(fading);
    Object.assign(byId("message"), { textContent: text, hidden: !text, className: failed ? "failed" : "" });
    if (!failed && !lasting) fading = setTimeout(() => (byId("message").hidden = true), 6000);
  }

  // The draft and the selected mark come first, and small marks before the outlines around them.
  function marksToDraw() {
    const towards = now.measured ? null : pointer;
    const draft = { kind: now.tool, name: now.measured, points: now.draft, on: true, open: true, towards, from: -1 };
    const rank = (mark) => (mark.on ? -1 : KINDS.indexOf(mark.kind));
    const pulled = (mark) => (mark.id === dragged?.id ? { towards: pointer, from: dragged.corner } : {});
    const placed = marks.map((mark) => ({ ...mark, on: mark.id === now.selected?.id, ...pulled(mark) }));
    return [draft, ...placed.sort((a, b) => rank(a) - rank(b))];
  }

  function redraw() {
    requestAnimationFrame(redraw);
    if (now) overlay.draw(`${version} ${now.draft.length || dragged ? pointer : ""}`, marksToDraw);
  }

  function down(event) {
    // A rename can replace a row before the button comes up, and then no click would follow.
    const row = event.target.closest("#marks button");
    if (row) {
      inTurn(leaveField, () => send("select", row.value));
    }
    if (!now || event.button !== 0 || !event.target.matches("#root canvas")) return;
    inTurn(leaveField);
    pressed = pixel(event);
    const mark = now.tool === "select" && overlay.markAt(pressed);
    dragged = mark?.on && mark.corner >= 0 ? mark : null;
    if (dragged) event.stopPropagation(); // viser would turn the camera.
  }

  function move(event) {
    pointer = event.target.matches("#root canvas") ? pixel(event) : null;
  }

  function up(event) {
    const to = dragged && hasMoved(event) && `${dragged.id}:${dragged.corner}:${overlay.ray(pixel(event))}`;
    if (to) inTurn(() => send("move", to));
    dragged = null;
  }

  function hasMoved({ clientX, clientY }) {
    return !pressed || Math.hypot(clientX - pressed[0], clientY - pressed[1]) > STILL_PX;
  }

  function clickScene(mark, ray, isDouble) {
    const closes = mark?.open && mark.corner === 0 && now.draft.length > 2 && now.tool !== "road";
    if (now.tool === "select") send("select", mark?.id ?? "");
    else if (isDouble || closes) send("finish");
    else send("click", ray);
  }

  function click(event) {
    if (event.target.matches("#root canvas") && !hasMoved(event)) {
      const [mark, ray] = [overlay.markAt(pixel(event)), overlay.ray(pressed)];
      return inTurn(() => clickScene(mark, ray, event.detail > 1));
    }
    const { dataset, value } = event.target.closest("#app button[data-do]") ?? {};
    if (!dataset) return;
    if (event.detail) inTurn(leaveField); // After a mouse click, Enter should finish.
    inTurn(() => send(dataset.do, value));
    if (dataset.do === "select" && event.detail === 2) inTurn(() => send("frame"));
  }

  function shortcutOf({ key, ctrlKey, metaKey, shiftKey }) {
    const shortcut = (ctrlKey || metaKey ? CONTROL_KEYS : KEYS)[key.toLowerCase()];
    return shortcut?.[0] === "undo" && shiftKey ? ["redo"] : shortcut;
  }

  const isLetter = ({ key, ctrlKey, metaKey }) => [...key].length === 1 && !ctrlKey && !metaKey;

  function press(event) {
    const { key, target } = event;
    if (event.isComposing || event.altKey || (key === "Enter" && target.matches("button"))) return;
    const shortcut = shortcutOf(event);
    const isOurs = target.matches("input")
      ? ["finish", "cancel", "save"].includes(shortcut?.[0])
      : shortcut || (isWaiting() && isLetter(event));
    if (!isOurs) return;
    event.preventDefault();
    event.stopPropagation(); // viser would move the camera.
    inTurn(() => takeKey(event));
  }

  function takeKey(event) {
    const [field, shortcut] = [document.activeElement, shortcutOf(event)];
    if (!field.matches("input")) return shortcut && send(...shortcut);
    // Unlike setting its value, these count as the user's own changes.
    if (isLetter(event)) return document.execCommand("insertText", false, event.key);
    if (shortcut[0] === "delete") return document.execCommand("delete");
    if (shortcut[0] === "finish" && field.form) return field.form.requestSubmit();
    if (shortcut[0] === "cancel" && field.dataset.do) field.value = now.selected[field.id];
    leaveField();
    if (shortcut[0] === "save") send("save");
  }

  addEventListener("pointerdown", down, { capture: true });
  addEventListener("pointermove", move, { capture: true });
  addEventListener("pointerup", up, { capture: true });
  addEventListener("click", click, { capture: true });
  addEventListener("keydown", press, { capture: true });
  addEventListener("change", ({ target }) => {
    if (target.dataset.do) send(target.dataset.do, `${target.dataset.mark}:${target.value}`);
  });
  byId("search").addEventListener("input", showList);
  byId("rescale").addEventListener("submit", (event) => {
    event.preventDefault();
    // The second click of a double click comes before the answer, or after the points have gone.
    if (now.done < scalingUntil || !now.measured) return;
    send("scale", byId("distance").value);
    scalingUntil = sent;
    tell("Rescaling…", false, true);
  });
  redraw();
  return { connect };
})();

// The marks, drawn over the 3D view with viser's own camera. In the view itself, the splats and
// the ground would hide them.
const overlay = (() => {
  const REACH_PX = 10;
  const LONGEST_LABEL = 32;
  const CLOSED = ["building", "region"];
  const svg = document.getElementById("overlay");
  let drawn = [];
  let drawnFor = "";

  // Between the scene frame and the window's pixels. Null until viser has a camera.
  function lens() {
    const { camera, nodeRefFromName } = window.__viserMutable ?? {};
    const root = nodeRefFromName?.[""];
    if (!camera || !root) return null;
    const { left, top, width, height } = svg.getBoundingClientRect();
    const toScene = root.matrixWorld.clone().invert().multiply(camera.matrixWorld);
    const toCamera = toScene.clone().invert();
    const moved = (point, matrix) => camera.position.clone().fromArray(point).applyMatrix4(matrix).toArray();
    const focal = (camera.projectionMatrix.elements[5] * height) / 2;
    const [middleX, middleY] = [left + width / 2, top + height / 2];
    return {
      key: [...toScene.elements, focal, width, height].join(),
      box: `${left} ${top} ${width} ${height}`,
      near: camera.near,
      seen: (point) => moved(point, toCamera),
      pixel: ([x, y, z]) => [middleX - (focal * x) / z, middleY + (focal * y) / z],
      ray: ([x, y]) => [[0, 0, 0], [x - middleX, middleY - y, -focal]].flatMap((each) => moved(each, toScene)).join(" "),
    };
  }

  function pixelOf(point, view = lens()) {
    const seen = view.seen(point);
    return seen[2] < -view.near ? view.pixel(seen) : null;
  }

  // The pixels of a line or ring, cut off where it passes behind the camera.
  function clipped(points, closed, view) {
    const seen = points.map(view.seen);
    const inFront = (point) => point[2] < -view.near;
    return seen.flatMap((from, n) => {
      const to = seen[closed ? (n + 1) % seen.length : n + 1] ?? from;
      const share = (-view.near - from[2]) / (to[2] - from[2]);
      const cut = inFront(from) === inFront(to) ? [] : [from.map((part, axis) => part + share * (to[axis] - part))];
      return [...(inFront(from) ? [from] : []), ...cut].map(view.pixel);
    });
  }

  function add(parent, tag, attributes) {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  function drawMark(mark, view, labels) {
    const closed = CLOSED.includes(mark.kind) && !mark.open;
    const line = clipped(mark.points, closed, view);
    if (!line.length) return null;
    const group = add(svg, "g", { class: `${mark.kind} ${mark.on ? "on" : ""}` });
    const corners = mark.points.map((point) => pixelOf(point, view));
    const d = `M${line.join("L")}${closed ? "Z" : ""}`;
    add(group, "path", { class: "casing", d });
    const path = add(group, "path", { class: closed ? "area" : "", d });
    const from = mark.towards && corners.at(mark.from);
    if (from) add(group, "path", { class: "next", d: `M${from}L${mark.towards}` });
    if (mark.on || corners.length === 1) {
      for (const [cx, cy] of corners.filter(Boolean)) add(group, "circle", { cx, cy, r: 5 });
    }
    drawLabel(group, mark, line, closed, labels);
    return { ...mark, corners, path, closed };
  }

  // A label that would cover an earlier one is left out.
  function drawLabel(group, mark, line, closed, labels) {
    const around = closed ? line : [line[(line.length - 1) >> 1], line[line.length >> 1]];
    const [x, middle] = [0, 1].map((axis) => around.reduce((sum, each) => sum + each[axis], 0) / around.length);
    const y = middle + (closed ? 19 : -12); // Clear of a landmark in the middle of a roof.
    const letters = [...mark.name];
    const text = letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL).join("")}…` : mark.name;
    const half = 3.6 * text.length;
    if (labels.some((other) => Math.abs(other.y - y) < 15 && Math.abs(other.x - x) < other.half + half)) return;
    labels.push({ x, y, half });
    add(group, "text", { x, y }).textContent = text;
  }

  // `version` changes whenever `marks()` would. The first marks are drawn on top.
  function draw(version, marks) {
    const view = lens();
    if (!view || drawnFor === version + view.key) return;
    drawnFor = version + view.key;
    svg.setAttribute("viewBox", view.box);
    svg.replaceChildren();
    const labels = [];
    drawn = marks().map((mark) => drawMark(mark, view, labels)).filter(Boolean);
    svg.append(...[...svg.children].reverse());
  }

  function cornerAt(mark, [x, y]) {
    return mark.corners.findIndex((corner) => corner && Math.hypot(corner[0] - x, corner[1] - y) < REACH_PX);
  }

  // A point comes before a line, and that before the inside of an outline.
  function markAt(pixel) {
    const around = [[0, 0], [3, 0], [-3, 0], [0, 3], [0, -3]].map(([x, y]) => new DOMPoint(pixel[0] + x, pixel[1] + y));
    const mark =
      drawn.find((each) => cornerAt(each, pixel) >= 0) ??
      drawn.find((each) => around.some((point) => each.path.isPointInStroke(point))) ??
      drawn.find((each) => each.closed && each.path.isPointInFill(around[0]));
    return mark && { ...mark, corner: cornerAt(mark, pixel) };
  }

  return { draw, markAt, pixelOf, ray: (pixel) => lens()?.ray(pixel) };
})();

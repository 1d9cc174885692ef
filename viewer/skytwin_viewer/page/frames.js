// The server's frames of the scene. Each is drawn with its depth, so that it hides the paths behind
// it. A frame is always a little late, so it is warped from its own camera to the present one.
window.skytwinFrames = (() => {
  const CELLS = [64, 44];
  const [NEAREST, LINEAR] = [1003, 1006]; // three.js's filters
  const SOFTWARE_FRAME_MS = 65;
  // `depthAt` undoes `_packed` in app/frames/drawing.py.
  const SHARED = `
    uniform sampler2D depthMap;
    uniform mat4 viewFromFrame;
    varying vec2 place;
    varying float depthRatio;
    float depthAt(vec2 at) {
      return exp2(min(dot(textureLod(depthMap, at, 0.0).rg, vec2(65280.0, 255.0)) / 128.0 - 10.0, 24.0));
    }`;
  // The outermost cells reach far out, and fill what the frame does not cover with its edge.
  const VERTEX = `${SHARED}
    uniform vec2 slopes;
    void main() {
      place = (uv * vec2(${CELLS}) - 1.0) / (vec2(${CELLS}) - 2.0);
      place += step(1.0, uv) - step(uv, vec2(0.0));
      vec4 ray = viewFromFrame * vec4((2.0 * place - 1.0) * slopes, -1.0, 0.0);
      vec4 clip = projectionMatrix * (depthAt(place) * ray + viewFromFrame[3]);
      depthRatio = -ray.z;
      gl_Position = vec4(clip.xy / max(clip.w, 0.1 * length(clip.xy)), 0.5, 1.0);
    }`;
  // A surface is pushed back a little: its nearer splats come first, and would hide what lies on it.
  const FRAGMENT = `${SHARED}
    uniform sampler2D colourMap;
    uniform float near, far;
    void main() {
      gl_FragColor = vec4(textureLod(colourMap, place, 0.0).rgb, 1.0);
      float surface = depthRatio * depthAt(place) - viewFromFrame[3].z;
      float depth = clamp(1.015 * surface + near, near, 0.99 * far);
      float nearness = near * (far - depth) / (depth * (far - near));
      #ifdef USE_REVERSED_DEPTH_BUFFER
        gl_FragDepth = nearness;
      #else
        gl_FragDepth = 1.0 - nearness;
      #endif
    }`;

  const isSoftware = hasSoftwareWebGl();
  let socket = null;
  let mesh = null;
  let shown = null;
  let newest = null;
  const built = (async () => {
    while (!(mesh = build())) await new Promise((resolve) => setTimeout(resolve, 50));
  })();

  function hasSoftwareWebGl() {
    const gl = document.createElement("canvas").getContext("webgl2");
    const info = gl?.getExtension("WEBGL_debug_renderer_info");
    const name = gl?.getParameter(info?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER) ?? "software";
    gl?.getExtension("WEBGL_lose_context")?.loseContext();
    return /swiftshader|llvmpipe|softpipe|lavapipe|software|basic render/i.test(name);
  }

  // In software, the browser would otherwise take the cores that the server draws with.
  function spareTheCores() {
    const { getContext } = HTMLCanvasElement.prototype;
    HTMLCanvasElement.prototype.getContext = function (kind, settings) {
      return getContext.call(this, kind, kind === "webgl2" ? { ...settings, antialias: false } : settings);
    };
    const request = window.requestAnimationFrame.bind(window);
    const waiting = new Map();
    let [count, lastMs] = [0, 0];
    const flush = (nowMs) => {
      if (nowMs - lastMs < SOFTWARE_FRAME_MS - 5) return request(flush);
      const due = [...waiting.values()];
      waiting.clear();
      lastMs = nowMs;
      for (const callback of due) queueMicrotask(() => callback(nowMs));
    };
    window.requestAnimationFrame = (callback) => {
      if (!waiting.size) request(flush);
      waiting.set(++count, callback);
      return count;
    };
    window.cancelAnimationFrame = (number) => waiting.delete(number);
  }

  function connect(path) {
    newest = shown = null;
    socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
    socket.onopen = () => send("webgl", isSoftware ? "software" : "hardware");
    socket.onmessage = (event) => receive(JSON.parse(event.data).frame);
  }

  function send(name, value) {
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify([name, String(value)]));
  }

  async function receive(frame) {
    newest = frame;
    if (!frame) shown = null;
    else {
      const pictures = await Promise.all([frame.colour, frame.depth].map(decoded));
      await built;
      if (!newest || frame.number < shown?.number) return;
      ["colourMap", "depthMap"].forEach((name, at) => {
        const texture = mesh.material.uniforms[name].value;
        if (texture.image.width !== pictures[at].width || texture.image.height !== pictures[at].height) texture.dispose();
        texture.image = pictures[at];
        texture.needsUpdate = true;
      });
      shown = frame;
      // A hidden tab has no animation frames, so the server draws nothing more for it.
      requestAnimationFrame(() => send("seen", frame.number));
    }
    window.__viserMutable?.requestRender();
  }

  function decoded(url) {
    return new Promise((resolve) => {
      const picture = Object.assign(new Image(), { onload: () => resolve(picture), src: url });
    });
  }

  // viser's page does not export three.js, so the classes come from its own background image.
  function build() {
    const { scene, backgroundMaterial } = window.__viserMutable ?? {};
    if (backgroundMaterial) backgroundMaterial.visible = false;
    const background = scene?.children.find((child) => child.material === backgroundMaterial);
    const sample = backgroundMaterial?.uniforms.colorMap.value;
    if (!background || !sample) return null;
    const texture = (filter) => {
      const settings = { generateMipmaps: false, minFilter: filter, magFilter: filter };
      return { value: Object.assign(new sample.constructor(sample.image), settings) };
    };
    const material = new backgroundMaterial.constructor({
      vertexShader: VERTEX,
      fragmentShader: FRAGMENT,
      uniforms: {
        colourMap: texture(LINEAR),
        depthMap: texture(NEAREST),
        viewFromFrame: { value: scene.matrix.clone() },
        slopes: { value: [1, 1] },
        near: { value: 1 },
        far: { value: 2 },
      },
    });
    const made = new background.constructor(new background.geometry.constructor(1, 1, ...CELLS), material);
    made.frustumCulled = false;
    made.visible = false;
    scene.add(made);
    scene.onBeforeRender = (renderer, _, camera) => place(scene, camera);
    return made;
  }

  // A browser with splats of its own shows a frame only from the very place where it was drawn.
  function place(scene, camera) {
    const root = window.__viserMutable.nodeRefFromName[""];
    mesh.visible = Boolean(shown && root);
    if (mesh.visible) {
      const { viewFromFrame, slopes, near, far } = mesh.material.uniforms;
      const [right, down, forward] = shown.axes;
      const opposite = (axis) => axis.map((part) => -part);
      viewFromFrame.value
        .fromArray([...right, 0, ...opposite(down), 0, ...opposite(forward), 0, ...shown.eye, 1])
        .premultiply(root.matrixWorld)
        .premultiply(camera.matrixWorldInverse);
      [slopes.value, near.value, far.value] = [shown.slopes, camera.near, camera.far];
      mesh.visible = shown.streams || isFromHere(viewFromFrame.value.elements, camera);
    }
    scene.traverse(({ material }) => {
      if (material?.uniforms?.numGaussians) material.visible = !mesh.visible;
    });
  }

  function isFromHere(matrix, camera) {
    const lens = camera.projectionMatrix.elements;
    const turn = Math.hypot(matrix[1], matrix[2], matrix[6], matrix[10] - 1);
    const zoom = Math.hypot(lens[0] * shown.slopes[0] - 1, lens[5] * shown.slopes[1] - 1);
    const travel = Math.hypot(...matrix.slice(12, 15)) / window.__viserMutable.cameraControl.distance;
    return turn < 1e-3 && zoom < 1e-2 && travel < 1e-3;
  }

  if (isSoftware) spareTheCores();
  return { connect, isConnected: () => socket?.readyState <= WebSocket.OPEN, number: () => shown?.number ?? 0 };
})();

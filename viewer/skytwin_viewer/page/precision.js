// Two mends to viser's splat shader. It asks for medium precision: where that means 16 bits, as on
// Mesa, it overflows and loses every splat beyond about 250 m. And it drops splats under half a
// pixel, which opens holes in the ground while a camera backs away, before coarser ones arrive.
if (window.WebGL2RenderingContext) {
  const { shaderSource } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.shaderSource = function (shader, source) {
    const mended = source
      .replaceAll("precision mediump", "precision highp")
      .replace("weightedDeterminant < 0.25", "weightedDeterminant <= 0.0");
    shaderSource.call(this, shader, mended);
  };
}

// viser's splats share one flat quad, whose missing z makes three.js report a radius of NaN.
{
  const { error } = console;
  const isFlat = (about) => about?.attributes?.position?.itemSize === 2;
  console.error = (...parts) => parts.some(isFlat) || error(...parts);
}

// viser begins to unpack its default environment map before the server can turn that off.
{
  const { fetch } = window;
  window.fetch = (request, ...rest) =>
    request.url?.startsWith("data:image/jpeg") ? new Promise(() => {}) : fetch(request, ...rest);
}

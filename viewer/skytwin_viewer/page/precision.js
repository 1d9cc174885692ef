// viser's splat shader asks for medium precision. Where that means 16 bits, as on Mesa, it
// overflows and loses every splat beyond about 250 m.
if (window.WebGL2RenderingContext) {
  const { shaderSource } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.shaderSource = function (shader, source) {
    shaderSource.call(this, shader, source.replaceAll("precision mediump", "precision highp"));
  };
}

// Rejoining a server that was started again. While a page has the focus, viser tries each second,
// and gives up the try before. But after some failures, Chromium delays each try by more than that.
// So viser is told that there is no focus, but for one moment when the server has answered.
{
  const [ASK_MS, TRY_MS] = [500, 6000];
  let hasFocus = false;
  document.hasFocus = () => hasFocus;
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const answers = () => fetch("/running", { cache: "no-store" }).then(({ ok }) => ok, () => false);
  (async () => {
    for (let triedMs = performance.now(); ; await pause(ASK_MS)) {
      if (skytwinFrames.isConnected()) triedMs = -Infinity;
      else if (performance.now() - triedMs > TRY_MS && (await answers())) {
        for (hasFocus of [true, false]) dispatchEvent(new Event("focus"));
        triedMs = performance.now();
      }
    }
  })();
}

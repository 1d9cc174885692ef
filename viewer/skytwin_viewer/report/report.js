// Sorting, filtering and unpacking. Python has drawn and escaped everything that is shown.
const PAGE_ROWS = 25;
const VERDICT_WORDS = { failed: "failed failures", passed: "passed passes success", open: "unknown" };
const $ = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const textOf = (cell) => cell.textContent.trim();

function followPointer(event) {
  const history = event.target.closest?.(".history");
  for (const old of document.querySelectorAll(".cursor, .pin.now")) old.remove();
  if (!history) return;
  const [startS, endS, fromS, untilS] = history.dataset.span.split(" ").map(Number);
  const box = history.querySelector(".ticks").getBoundingClientRect();
  const share = (event.clientX - box.left) / box.width;
  if (share < 0 || share > 1) return;
  const tS = startS + share * (endS - startS);
  const cursor = make("span", { className: "cursor" });
  cursor.dataset.time = `${tS.toFixed(1)} s`;
  const whole = history.getBoundingClientRect();
  cursor.style.left = `${(100 * (event.clientX - whole.left)) / whole.width}%`;
  history.append(cursor);

  const map = history.closest(".card").querySelector(".map");
  if (!map?.dataset.trail || !(fromS <= tS && tS < untilS)) return;
  const trail = map.dataset.trail.split(" ").map(Number);
  const last = trail.length / 2 - 1;
  const at = ((tS - fromS) / (untilS - fromS)) * last;
  const row = Math.min(Math.floor(at), last - 1);
  const between = (k) => trail[k] + (at - row) * (trail[k + 2] - trail[k]);
  const pin = make("span", { className: "pin now" });
  Object.assign(pin.style, { left: `${between(2 * row)}%`, top: `${between(2 * row + 1)}%` });
  map.append(pin);
}

/** Returns every row, and a function that gives those which match, in their order. */
function startTable(table) {
  const heads = [...table.tHead.rows[0].cells];
  const worstFirst = [...table.tBodies[0].rows];
  const verdictOf = (row) => row.querySelector(".mark").classList[1];
  const wordsOf = (row) => [VERDICT_WORDS[verdictOf(row)], row.title, row.dataset.words, ...[...row.cells].map(textOf)];
  const words = new Map(worstFirst.map((row) => [row, wordsOf(row).join(" ").toLowerCase()]));
  const selects = new Map();
  let ordered = worstFirst;
  let matching = worstFirst;
  let most = PAGE_ROWS;

  function draw(rows = PAGE_ROWS) {
    const wanted = $("search").value.toLowerCase().split(/\s+/);
    const chosen = [...selects].filter(([, select]) => select.value);
    matching = ordered.filter(
      (row) =>
        ["", verdictOf(row)].includes($("verdict").value) &&
        wanted.every((word) => words.get(row).includes(word)) &&
        chosen.every(([column, select]) => textOf(row.cells[column]) === select.value),
    );
    most = rows;
    table.tBodies[0].replaceChildren(...matching.slice(0, most));
    for (const select of [$("verdict"), ...selects.values()]) select.classList.toggle("on", Boolean(select.value));
    const [shown, total] = [Math.min(most, matching.length), matching.length];
    $("shown").firstChild.textContent = total
      ? `Showing ${shown.toLocaleString("en")} of ${total.toLocaleString("en")}.`
      : "No episode matches.";
    $("more").hidden = shown === total;
  }

  function sortBy(column) {
    const sign = heads[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const numeric = heads[column].classList.contains("number");
    const collator = new Intl.Collator("en", { numeric: true });
    const keyed = worstFirst.map((row, rank) => {
      const text = textOf(row.cells[column]);
      return { row, key: column === 0 ? rank : numeric ? parseFloat(text) : text || NaN };
    });
    const order = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    // What is unknown goes last, whichever way the rest runs.
    const known = keyed.filter(({ key }) => !Number.isNaN(key));
    known.sort((a, b) => sign * order(a.key, b.key));
    ordered = [...known, ...keyed.filter(({ key }) => Number.isNaN(key))].map(({ row }) => row);
    draw();
  }

  function showOnly(values) {
    $("search").value = "";
    $("verdict").value = values.verdict ?? "";
    for (const select of selects.values()) {
      const value = values[select.name];
      select.value = [...select.options].some((option) => option.value === value) ? value : "";
    }
    draw();
  }

  heads.forEach((head, column) => {
    const label = textOf(head);
    const button = make("button", { textContent: label, title: `Sort by ${label || "verdict"}` });
    button.onclick = () => sortBy(column);
    head.replaceChildren(button);
    const { facet } = head.dataset;
    const values = new Set(facet ? worstFirst.map((row) => textOf(row.cells[column])) : []);
    if (values.size < 2) return;
    const select = make("select", { name: facet, ariaLabel: `Filter by ${facet}` });
    const options = [...values].filter(Boolean).sort().map((value) => new Option(value, value));
    select.append(new Option(`any ${facet}`, ""), ...options);
    selects.set(column, select);
    $("filters").append(select);
  });
  heads[0].setAttribute("aria-sort", "ascending");
  $("filters").oninput = () => draw();
  $("more").onclick = () => draw(most + 8 * PAGE_ROWS);
  table.tBodies[0].onclick = ({ target }) => {
    if (!target.closest("a")) target.closest("tr").querySelector("a")?.click();
  };
  for (const link of document.querySelectorAll("[data-only]")) {
    link.onclick = () => showOnly(JSON.parse(link.dataset.only));
  }
  $("filters").hidden = $("shown").hidden = false;
  draw();
  return { all: worstFirst, matching: () => matching };
}

async function unpacked(number) {
  const bytes = Uint8Array.from(atob($(`pack${number}`).content.textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return make("template", { innerHTML: await new Response(stream).text() }).content;
}

/** The address names the open episode, so that it can be passed on and Back closes it. */
function startDialog(rows) {
  const dialog = $("opened");
  const hashOf = (row) => row.querySelector("a")?.hash;
  const byHash = new Map(rows.all.filter(hashOf).map((row) => [hashOf(row), row]));

  async function follow() {
    const { hash } = location;
    const row = byHash.get(hash);
    if (!row) return dialog.close();
    const cards = row.dataset.pack ? await unpacked(row.dataset.pack) : $("plain");
    if (location.hash !== hash) return;
    const card = cards.querySelector(hash).cloneNode(true);
    card.removeAttribute("id");
    for (const link of card.querySelectorAll("a")) {
      if (!byHash.has(link.hash)) link.removeAttribute("href");
    }
    $("holder").replaceChildren(card);
    const among = (rows.matching().includes(row) ? rows.matching() : rows.all).filter(hashOf);
    const at = among.indexOf(row);
    $("position").textContent = `${at + 1} of ${among.length.toLocaleString("en")}`;
    for (const [button, other] of [[$("previous"), among[at - 1]], [$("next"), among[at + 1]]]) {
      button.disabled = !other;
      button.onclick = () => location.replace(hashOf(other));
    }
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }

  $("close").onclick = () => dialog.close();
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  // No element has this name, so the page stays where it is.
  dialog.onclose = () => !dialog.open && byHash.has(location.hash) && location.replace("#closed");
  addEventListener("keydown", ({ key, altKey, metaKey }) => {
    const button = { ArrowLeft: $("previous"), ArrowRight: $("next") }[key];
    if (dialog.open && !altKey && !metaKey) button?.click();
  });
  addEventListener("hashchange", follow);
  follow();
}

/** Paper cannot be clicked, so all that is folded opens for printing. */
function unfoldForPrint() {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
}

addEventListener("beforeprint", unfoldForPrint);
document.body.classList.add("scripted");
addEventListener("pointermove", followPointer);
if ($("table")) startDialog(startTable($("table")));

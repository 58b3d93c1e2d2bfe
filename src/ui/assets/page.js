// Keeps the page current. The server renders everything, and sends the whole content with each event.

const RETRY_MS = 2000;
const TYPING_MS = 150;

let address = document.body.dataset.live;
/** @type {EventSource | undefined} */
let stream;
let lostTimer = 0;
let retryTimer = 0;
let typingTimer = 0;

/**
 * @param {Node} node
 * @returns {string} What tells it from its siblings.
 */
function keyOf(node) {
  const key = node instanceof Element ? node.id || node.getAttribute("data-key") : null;
  return `${node.nodeName} ${key ?? ""}`;
}

/**
 * Makes `old` equal to `next` in place, so that focus, scroll, typed text and open sections stay.
 * @param {Node} old
 * @param {Node} next
 * @returns {void}
 */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value === old.getAttribute(name) || (name === "open" && old.hasAttribute("data-chosen"))) continue;
    if (value !== null) old.setAttribute(name, value);
    else if (name !== "data-chosen") old.removeAttribute(name);
  }
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = Array.from(next.childNodes, (child) => ({ child, kept: spare.get(keyOf(child))?.shift() }));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const { child, kept } of pairs) {
    if (kept) update(kept, child);
    if (kept === place) place = kept.nextSibling;
    else old.insertBefore(kept ?? child, place);
  }
}

/**
 * @param {string} html A document, or its content alone.
 * @returns {void}
 */
function show(html) {
  const old = document.getElementById("content");
  const next = new DOMParser().parseFromString(html, "text/html").getElementById("content");
  if (!old || !next) return;
  const focused = document.activeElement;
  showTimes(next);
  update(old, next);
  // A node that is moved loses the focus.
  if (focused instanceof HTMLElement || focused instanceof SVGElement) focused.focus({ preventScroll: true });
  document.title = next.dataset.title ?? document.title;
}

/**
 * @param {boolean} isLost
 * @returns {void}
 */
function showLost(isLost) {
  clearTimeout(lostTimer);
  lostTimer = 0;
  document.getElementById("lost")?.toggleAttribute("hidden", !isLost);
}

/**
 * A hidden tab gives up its connection, of which a browser has only six for a server.
 * @returns {void}
 */
function connect() {
  stream?.close();
  clearTimeout(retryTimer);
  if (!address || document.hidden) return;
  const opened = new EventSource(address);
  stream = opened;
  opened.addEventListener("message", (event) => {
    showLost(false);
    show(JSON.parse(event.data));
  });
  opened.addEventListener("error", () => {
    const isRefused = opened.readyState === EventSource.CLOSED;
    opened.close();
    // The server ends each stream after a while, which is no loss if the next one opens.
    lostTimer ||= setTimeout(showLost, 2 * RETRY_MS, true);
    retryTimer = setTimeout(connect, RETRY_MS);
    if (isRefused) showRefusal(opened.url);
  });
}

/**
 * A stream does not tell why it was refused, and the page does.
 * @param {string} url
 * @returns {Promise<void>}
 */
async function showRefusal(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) }).catch(() => undefined);
  if (response && !response.ok) show(await response.text());
}

const relative = new Intl.RelativeTimeFormat("en");
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];

/**
 * @param {ParentNode} root
 * @returns {void}
 */
function showTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const seconds = (Date.parse(time.dateTime) - Date.now()) / 1000;
    const [unit, length] = UNITS.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ["second", 1];
    const text = relative.format(Math.trunc(seconds / length), unit);
    if (time.textContent !== text) time.textContent = text;
  }
}

/**
 * Keeps the search and the filters in the address.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function filter(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) if (typeof value === "string" && value) query.set(name, value);
  address = location.pathname + (query.size > 0 ? `?${query}` : "");
  history.replaceState(null, "", address);
  connect();
}

/**
 * Adds the form's fields to the equal command.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function showFlags(form) {
  const command = form.querySelector("code");
  if (!command) return;
  command.dataset.base ??= command.textContent;
  const values = new FormData(form);
  const flags = Array.from(form.querySelectorAll("[data-flag]"), (field) => {
    const [flag, value] = [field.getAttribute("data-flag"), values.get(field.getAttribute("name") ?? "")];
    if (typeof value !== "string" || !value) return "";
    return field.getAttribute("type") === "checkbox" ? ` ${flag}` : ` ${flag}='${value.replaceAll("'", "'\\''")}'`;
  });
  command.textContent = command.dataset.base + flags.join("");
}

/**
 * @param {Event} event
 * @returns {void}
 */
function onEdit({ target, type }) {
  const form = target instanceof Element ? target.closest("form") : null;
  // Half the name of a namespace is another namespace.
  if (!form || (type === "input" && target instanceof HTMLInputElement && target.name === "ns")) return;
  clearTimeout(typingTimer);
  if (form.hasAttribute("data-filters")) typingTimer = setTimeout(filter, TYPING_MS, form);
  else showFlags(form);
}

document.addEventListener("input", onEdit);
document.addEventListener("change", onEdit);
document.addEventListener("click", ({ target }) => {
  if (target instanceof Element) target.closest("summary")?.parentElement?.setAttribute("data-chosen", "");
});
document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("visibilitychange", connect);

// After an action, so that a reload does not repeat it.
if (address) history.replaceState(null, "", address);
showTimes(document);
setInterval(showTimes, 1000, document);
connect();

// Children are appended as nodes or as text, so a title is never read as markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const byId = (id) => document.getElementById(id);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Text that has not changed is left alone, so that a screen reader does not say it again.
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// Children are rebuilt only when what they show has changed, so focus and selection survive.
const drawn = new WeakMap();
export function fill(id, shown, build) {
  const node = byId(id), key = JSON.stringify(shown);
  if (drawn.get(node) !== key) node.replaceChildren(...build());
  drawn.set(node, key);
}

// After a click the list moves, so the second click of a pair would land on another item.
const PAIR_MS = 500, PAIR_PIXELS = 8;
let last = { timeStamp: -Infinity };
function isSecondClick(event) {
  if (event.detail === 0) return false; // from the keyboard
  const near = Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY) < PAIR_PIXELS;
  const second = event.detail > 1 || (near && event.timeStamp - last.timeStamp < PAIR_MS);
  last = event;
  return second;
}

// A button whose row may be replaced. Focus rests on a heading, where another Enter does nothing.
export function rowButton(text, properties, action) {
  const onclick = (event) => {
    if (isSecondClick(event)) return;
    if (event.target.closest("#list-card")) byId("list-title").focus({ preventScroll: true });
    action();
  };
  return element("button", { type: "button", onclick, ...properties }, text);
}

// Everything that a person has chosen lives in the address, after the #, and nowhere else.
// So a reload, Back and a shared link all give the same view, and Undo is Back.

export const LISTS = ["like", "dislike", "cart"];
export const FILTERS = ["where", "boost", "factor", "categories", "max_per_category", "seen", "max_seen", "new_items", "variety", "k"];
const TEXTS = ["view", "user", "item", "query", "find", "default_where", ...FILTERS];
let listener = () => {};

export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([
    ...LISTS.map((name) => [name, given.getAll(name)]),
    ...TEXTS.map((name) => [name, given.get(name) ?? ""]),
  ]);
}

export function addressOf(patch) {
  const state = { ...current(), ...patch };
  const pairs = [...TEXTS, ...LISTS].flatMap((name) => [state[name]].flat().filter(Boolean).map((value) => [name, value]));
  return `#${new URLSearchParams(pairs)}`;
}

// `deed` says what was done, for the bar that shows the outcome. Without one, Back skips the step.
export function change(patch, deed) {
  const address = addressOf(patch);
  if (address === addressOf({})) return;
  if (deed) history.pushState({ deed }, "", address);
  else history.replaceState(history.state, "", address);
  listener();
}

export const cleared = () => Object.fromEntries([...LISTS, ...TEXTS].map((name) => [name, ""]));
export const lastDeed = () => history.state?.deed;
export const undo = () => lastDeed() && history.back();

export function onChange(action) {
  listener = action;
  addEventListener("popstate", action);
}

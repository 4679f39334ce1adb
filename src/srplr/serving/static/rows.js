// Items, users and choices as rows and chips. Their buttons only change the state.
import { element, rowButton } from "./dom.js";
import { addressOf, change, current } from "./state.js";
import { factorOf, inForce, viewName, viewOf } from "./views.js";

const MOST_CATEGORIES = 3, MOST_ATTRIBUTES = 3;
export const nameOf = (entry) => entry.title ?? entry.item;

export function link(text, patch, deed, properties = {}) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    change(patch, deed);
  };
  return element("a", { href: addressOf(patch), onclick, ...properties }, text);
}

function choices(entry, view) {
  const name = nameOf(entry), id = entry.item;
  const others = (list) => current()[list].filter((other) => other !== id);
  const button = (verb, className, deed, patch) =>
    rowButton(verb, { className, ariaLabel: `${verb} ${name}` }, () => change(patch(), `${deed} ${name}`));
  const like = button("Like", "like", "Liked", () => ({ like: [...others("like"), id], dislike: others("dislike"), view: view === "again" ? view : "" }));
  const dislike = button("Dislike", "dislike", "Disliked", () => ({ dislike: [...others("dislike"), id], like: others("like"), cart: others("cart") }));
  const add = button("Add", "like", "Added", () => ({ cart: [...others("cart"), id], dislike: others("dislike") }));
  const choose = button("Choose", "like", "Chose", () => ({ item: id }));
  const buttons = { cart: [add, dislike], similar: [choose, dislike], audience: [choose] }[view] ?? [like, dislike];
  return element("span", { className: "choices" }, ...buttons);
}

function facts({ categories = [], attributes = {} }) {
  const short = Object.entries(attributes).filter(([, value]) => typeof value !== "object" && String(value).length <= 30);
  const told = ([name, value]) => (typeof value === "boolean" ? `${value ? "" : "not "}${name}` : `${name} ${value}`);
  return [categories.slice(0, MOST_CATEGORIES).join(", "), ...short.slice(0, MOST_ATTRIBUTES).map(told)].filter(Boolean).join(" · ");
}

export function itemRow(entry, state) {
  const name = nameOf(entry);
  const heading = element("span", { className: "name grow" },
    link(name, { view: "similar", item: entry.item }, `Chose ${name}`, { title: "Show similar items" }), " ",
    element("span", { className: "muted" }, facts(entry)));
  const mark = ["dislike", "like"].find((list) => state[list].includes(entry.item));
  return element("li", { className: mark ? `${mark}d` : "" },
    element("div", { className: "row" }, entry.rank && element("span", { className: "rank" }, entry.rank), heading, choices(entry, viewName(state))),
    entry.reasons && element("p", { className: "reasons" }, entry.reasons.map((reason) => reason.text).join(" · ")));
}

export function userRow({ user, rank }) {
  return element("li", {}, element("div", { className: "row" }, element("span", { className: "rank" }, rank),
    element("span", { className: "name grow" }, link(`User ${user}`, { view: "", user }, `Picked user ${user}`))));
}

export function eventRow(event) {
  const remarks = [event.type, !event.liked && "disliked", event.time?.slice(0, 10)].filter(Boolean).join(" · ");
  return element("li", { className: "row" }, element("span", { className: "grow" }, nameOf(event)), element("span", { className: "muted" }, remarks));
}

const LABELS = {
  user: "User", query: "Query:", where: "Where:", categories: "Category:", max_per_category: "Most per category:",
  max_seen: "Most own items:", new_items: "Slots for new items:", variety: "Variety:", k: "Length:",
  default_where: "The model's filter:",
};

export function chips(state, known, defaultWhere) {
  const title = (id) => nameOf(known.get(id) ?? { item: id });
  const chip = (text, className, patch) => element("li", { className }, element("span", {}, text),
    rowButton("×", { ariaLabel: `Remove ${text}` }, () => change(patch(), `Removed ${text}`)));
  const names = inForce(state).sort((a, b) => (b === "user") - (a === "user"));
  const standing = defaultWhere && !state.default_where && viewOf(state).uses.includes("default_where")
    ? [chip(`The model's filter: ${defaultWhere}`, "rule", () => ({ default_where: "off" }))] : [];
  return names.flatMap((name) => {
    const value = state[name];
    if (Array.isArray(value)) {
      const without = (id) => () => ({ [name]: current()[name].filter((other) => other !== id) });
      return value.map((id) => chip(`${name === "dislike" ? "NOT " : ""}${title(id)}`, name === "dislike" ? name : "like", without(id)));
    }
    if (name === "item") return chip(title(value), "like", () => ({ item: "" }));
    if (name === "boost") return chip(`Boost ×${factorOf(state)}: ${value}`, "rule", () => ({ boost: "", factor: "" }));
    const text = name === "seen" ? `Own items ${{ keep: "listed", mask: "left out" }[value] ?? value}` : `${LABELS[name]} ${value}`;
    return chip(text, "rule", () => ({ [name]: "" }));
  }).concat(standing);
}

import { byId, element } from "./dom.js";
import { drawTaste } from "./plot.js";

let chosen = []; // { item, title, liked }, oldest first
let query = null, apiKey = "", lastTaste = null, hasLogic = false;
let searches = 0, refreshes = 0; // an answer to anything but the newest question is dropped

const nameOf = (entry) => entry.title ?? entry.item;

async function call(path, body) {
  const headers = { "Content-Type": "application/json", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  const answer = await response.json();
  if (response.status === 401) byId("key-form").hidden = false;
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function reporting(action) {
  return async (event) => {
    event?.preventDefault();
    try {
      await action();
    } catch (error) {
      byId("error").textContent = error.message;
    }
  };
}

function choices(entry, focusAfter) {
  const button = (verb, liked) => element("button", {
    type: "button",
    className: liked ? "like" : "dislike",
    ariaLabel: `${verb} ${nameOf(entry)}`,
    onclick: reporting(() => { focusAfter?.focus({ preventScroll: true }); return choose(entry, liked); }),
  }, verb);
  return element("span", { className: "choices" }, button("Like", true), button("Dislike", false));
}

function heading(entry) {
  const categories = element("span", { className: "muted" }, (entry.categories ?? []).join(", "));
  return element("span", { className: "name" }, element("strong", {}, nameOf(entry)), " ", categories);
}

function choose(entry, liked) {
  chosen = [...chosen.filter((other) => other.item !== entry.item), { ...entry, liked }];
  return refresh();
}

async function search() {
  const number = ++searches;
  const { items } = await call(`items?k=5&q=${encodeURIComponent(byId("search").value)}`);
  if (number === searches) {
    const rows = items.map((entry) => element("li", {}, element("div", { className: "row" }, heading(entry), choices(entry))));
    byId("found").replaceChildren(...(rows.length ? rows : [element("li", { className: "muted" }, "No item matches.")]));
  }
  return items;
}

function showChosen() {
  const chips = chosen.map((entry) => element("li", { className: entry.liked ? "like" : "dislike" },
    element("span", {}, entry.liked ? "" : "NOT ", nameOf(entry)),
    element("button", {
      type: "button",
      ariaLabel: `Remove ${nameOf(entry)}`,
      onclick: reporting(() => {
        chosen = chosen.filter((other) => other !== entry);
        byId("clear").focus();
        return refresh();
      }),
    }, "×")));
  byId("chosen").replaceChildren(...(chips.length ? chips : [element("li", { className: "muted" }, "Like an item to begin.")]));
}

function showList(answer) {
  byId("confidence").textContent = !answer.items.length ? "No item is left to recommend."
    : answer.fallback ? "With no history to go on, these are the most popular items."
    : `${(100 * answer.confidence).toFixed(answer.confidence < 0.1 ? 1 : 0)}% chance that the next item is in this list`;
  byId("results").replaceChildren(...answer.items.map((entry) => element("li", {},
    element("div", { className: "row" }, element("span", { className: "rank" }, entry.rank), heading(entry), choices(entry, byId("results-title"))),
    element("ul", { className: "reasons" }, ...entry.reasons.map((reason) =>
      element("li", { className: reason.amount < 0 ? "lowers" : reason.kind }, reason.text))))));
}

function showTaste(taste) {
  byId("taste-note").textContent = taste
    ? "The AND of the history, with dislikes negated: the dimensions that just moved most. Dashed is before."
    : "Like or dislike an item to see its distributions.";
  if (taste) drawTaste(byId("taste"), lastTaste, taste);
  else byId("taste").replaceChildren();
  lastTaste = taste;
}

async function refresh() {
  const number = ++refreshes;
  const ids = (liked) => chosen.filter((entry) => entry.liked === liked).map((entry) => entry.item);
  const person = { history: ids(true), dislikes: ids(false) };
  showChosen();
  const [answer, taste] = await Promise.all([
    call("recommend", { ...person, query, explain: true }),
    hasLogic && chosen.length ? call("taste", person) : null,
  ]);
  if (number !== refreshes) return;
  byId("error").textContent = "";
  showList(answer);
  if (JSON.stringify(taste) !== JSON.stringify(lastTaste) || !taste) showTaste(taste);
}

async function start() {
  const model = await call("model");
  byId("key-form").hidden = true;
  byId("about").textContent = `${model.model} · ${model.items.toLocaleString()} items · ${model.users.toLocaleString()} users`;
  hasLogic = model.logic;
  byId("taste-card").hidden = !hasLogic;
  await Promise.all([search(), refresh()]);
}

byId("search").oninput = reporting(search);
byId("search-form").onsubmit = reporting(async () => {
  const [first] = await search();
  byId("search").select();
  if (first) await choose(first, true);
});
byId("query-form").onsubmit = reporting(async () => {
  const earlier = query;
  query = byId("query").value.trim() || null;
  await refresh().catch((error) => { query = earlier; throw error; });
});
byId("clear").onclick = reporting(() => {
  [chosen, query, byId("query").value] = [[], null, ""];
  return refresh();
});
byId("key-form").onsubmit = reporting(() => { apiKey = byId("key").value; return start(); });
reporting(start)();

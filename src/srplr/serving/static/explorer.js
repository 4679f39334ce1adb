// The page is drawn from two things: the state in the address, and the server's answers to it.
import { call, describe } from "./api.js";
import { byId, counted, element, fill, say } from "./dom.js";
import { showForms, userPath, wireForms } from "./forms.js";
import { drawTaste } from "./plot.js";
import { Question } from "./question.js";
import { chips, eventRow, itemRow, link, nameOf, userRow } from "./rows.js";
import { LISTS, addressOf, change, cleared, current, lastDeed, onChange, undo } from "./state.js";
import { VIEWS, requestOf, viewName, viewOf } from "./views.js";

const POLL_MS = 1500, MODEL_PATIENCE_MS = 4000, FIRST_FOUND = 5, MORE_FOUND = 20, MOST_FOUND = 1000, EVENTS = 100;
const NO_CONFIDENCE = "A request of this kind has no stated confidence.";
let found = { text: "", k: FIRST_FOUND }, listInSight = true, outdated = false;

const model = new Question(() => call("model", null, MODEL_PATIENCE_MS), draw);
const names = new Question(describe, draw);
const search = new Question(({ text, k }) => call(`items?${new URLSearchParams({ q: text, k })}`), draw);
const person = new Question(async (user) => user && call(`${userPath(user)}?k=${EVENTS}`), draw);
const dimensions = new Question(async (logic) => logic && call("dimensions"), draw);
const taste = new Question(async (request) => request && call("taste", request), draw);
const list = new Question(async ({ path, request }) => {
  if (!request) return null;
  const answer = await call(path, request), known = await describe(answer.items?.map((entry) => entry.item) ?? []);
  return { ...answer, items: answer.items?.map((entry) => ({ ...known.get(entry.item), ...entry })) };
}, draw);

function ask(again = false) {
  const state = current(), view = viewOf(state), facts = model.answer;
  if (state.find !== found.text) found = { text: state.find, k: FIRST_FOUND };
  if (facts) {
    const { user, history, dislikes } = requestOf({ ...state, view: "" });
    names.ask([...LISTS.flatMap((name) => state[name]), state.item].filter(Boolean), again);
    search.ask(found, again);
    person.ask(state.user, again);
    list.ask({ path: view.path, request: !view.lacks?.(state) && requestOf(state) }, again);
    taste.ask(facts.logic && Boolean(user || history || dislikes) && { user, history, dislikes }, again);
    dimensions.ask(facts.logic, again);
  }
  draw();
}

async function follow() {
  const before = model.answer, hadFailed = Boolean(model.error);
  await model.ask("model", true);
  if (model.error) return;
  const differs = (name) => before?.[name] !== model.answer[name];
  const unanswered = [list, names, search, person, taste].some(({ error }) => error && ![404, 422].includes(error.status));
  // New events wait while the pointer is over the list, which must not move under it.
  const inUse = byId("results").matches(":hover, :focus-within") && matchMedia("(hover: hover)").matches;
  outdated ||= differs("position");
  if (hadFailed || unanswered || differs("revision") || (outdated && !inUse)) {
    outdated = false;
    ask(true);
  }
}

function draw() {
  const state = current(), facts = model.answer, locked = [401, 403].includes(model.error?.status);
  byId("key-form").hidden = !locked;
  if (locked && sessionStorage.getItem("srplr-key") !== null) say("key-error", model.error.status === 401 ? "Wrong key." : model.error.message);
  document.querySelector("main").hidden = locked || !facts;
  say("notice", locked ? "" : noticeText(facts));
  byId("outcome").hidden = locked || !lastDeed() || listInSight;
  if (!facts) return;
  say("about", [facts.model, counted(facts.items, "item"), counted(facts.users, "user"), counted(facts.events, "event")].join(" · "));
  showForms(state);
  showAttributes(facts.attributes);
  showSearch(state);
  showPerson(state);
  showList(state);
  showTaste(facts);
}

function noticeText(facts) {
  if (model.error || list.error?.status === 0) return `${(model.error ?? list.error).message} Trying again.`;
  if (list.slow) return "The server is slow to answer.";
  return facts?.problem ?? "";
}

function showAttributes(attributes) {
  const entries = Object.entries(attributes), first = (kind) => entries.find((entry) => entry[1] === kind)?.[0];
  say("attributes", entries.length ? `Attributes: ${entries.map(([name, kind]) => `${name} (${kind})`).join(", ")}.` : "This model's items have no attributes.");
  const example = [first("number") && `${first("number")} < 20`, first("flag")].filter(Boolean).join(" AND ");
  for (const name of ["where", "boost"]) byId("filter-form").elements[name].placeholder = example || (first("text") ? `${first("text")}:word` : "");
}

function showSearch(state) {
  const { items = [], total = 0 } = search.answer ?? {};
  if (byId("search").value !== state.find) byId("search").value = state.find;
  fill("found", [items, addressOf({})], () => items.map((entry) => itemRow(entry, state)));
  byId("found").classList.toggle("stale", !search.isCurrent);
  byId("found").inert = !search.isCurrent; // these rows answer an earlier text
  const count = !total ? "No item matches." : state.find ? `${items.length} of ${total.toLocaleString("en")}` : "The most popular items";
  say("found-count", search.error?.message ?? (search.pending ? "Searching…" : count));
  byId("more").hidden = items.length >= Math.min(total, MOST_FOUND);
}

function showPerson(state) {
  const answer = state.user && person.isCurrent && person.answer, events = answer ? answer.events.toReversed() : [];
  const part = answer?.total > events.length ? `The last ${events.length} of ` : "";
  say("history-count", answer ? `${part}${counted(answer.total, "event")}, newest first` : person.error?.message ?? "");
  fill("history", events, () => events.map(eventRow));
}

function summaryOf(answer, state) {
  const { confidence, fallback, users, items } = answer;
  if (!(users ?? items).length) return `No ${users ? "user" : "item"} is left to list.`;
  if (fallback && viewName(state) === "next") return `${fallback.includes("unknown user") ? "This user is not known" : "There is no history to go on"}, so these are the most popular items.`;
  if (confidence == null) return viewOf(state).path === "recommend" ? NO_CONFIDENCE : "";
  return `${(100 * confidence).toFixed(confidence < 0.1 ? 1 : 0)}% chance that the next item is in this list`;
}

function showList(state) {
  const view = viewOf(state), lacking = view.lacks?.(state), refused = list.error?.status === 422;
  const answer = lacking || refused ? null : list.answer, stale = Boolean(answer) && (!list.isCurrent || Boolean(model.error));
  const tab = ([name, { tab: text }]) => link(text, { view: name === "next" ? "" : name, ...(VIEWS[name].uses.includes("item") && { item: state.item || (state.like.at(-1) ?? "") }) },
    `Opened ${text}`, { ariaCurrent: name === viewName(state) ? "page" : null });
  const tabFocused = byId("views").contains(document.activeElement);
  fill("views", addressOf({}), () => Object.entries(VIEWS).map(tab));
  if (tabFocused && !byId("views").contains(document.activeElement)) byId("views").querySelector("[aria-current]").focus();
  say("list-title", view.title);
  const known = new Map([...(search.answer?.items ?? []), ...(list.answer?.items ?? [])].map((entry) => [entry.item, entry]).concat([...(names.answer ?? [])]));
  const row = chips(state, known, model.answer.default_where);
  fill("chosen", [addressOf({}), row.map((chip) => chip.textContent)], () => row);
  byId("undo").disabled = !lastDeed();
  byId("clear").disabled = addressOf({}) === "#";

  const failed = list.error && (refused || !answer) ? list.error.message : "";
  const why = list.error?.status ? ` ${list.error.message}` : "";
  const waiting = list.pending && !list.slow && !model.error ? "Updating…" : `This list is stale.${why}`;
  const summary = lacking || failed || (stale ? waiting : answer ? summaryOf(answer, state) : "");
  say("summary", summary);
  byId("summary").className = failed || summary.includes("stale") ? "error" : summary === NO_CONFIDENCE ? "muted" : "";
  say("ignored", !stale && answer?.ignored?.length ? `Ignored, as the model does not know them: ${answer.ignored.join(", ")}.` : "");
  fill("results", [answer, addressOf({})], () => answer?.users?.map(userRow) ?? answer?.items.map((entry) => itemRow(entry, state)) ?? []);
  byId("results").classList.toggle("stale", stale);
  const top = !stale && answer?.items?.slice(0, 2).map(nameOf).join("; ");
  fill("outcome-text", [lastDeed(), top, summary], () => [element("strong", {}, lastDeed()), element("span", {}, top ? `Now first: ${top}` : summary)]);
}

function showTaste(facts) {
  const shown = !taste.error && taste.answer && dimensions.answer;
  byId("taste-card").hidden = !facts.logic || !viewOf(current()).uses.includes("like");
  byId("taste").classList.toggle("stale", !taste.isCurrent);
  say("taste-note", shown
    ? "Each plot is one dimension of this person's taste, between the items at its two ends. These moved most at the last change; dashed is before."
    : taste.error?.message ?? "Like an item or pick a user to see their distributions.");
  drawTaste(byId("taste"), shown ? taste.answer : null, dimensions.answer?.dimensions);
}

byId("search").oninput = () => change({ find: byId("search").value });
byId("search-form").onsubmit = (event) => event.preventDefault(); // only a button chooses an item
byId("more").onclick = () => {
  found = { ...found, k: Math.min(found.k + MORE_FOUND, MOST_FOUND) };
  ask();
};
byId("undo").onclick = byId("outcome-undo").onclick = undo;
byId("clear").onclick = () => change(cleared(), "Cleared everything");
byId("outcome-show").onclick = () => byId("list-card").scrollIntoView();
new IntersectionObserver((entries) => {
  listInSight = entries.at(-1).isIntersecting;
  draw();
}, { rootMargin: "0px 0px -160px 0px" }).observe(byId("results"));
wireForms(follow, () => model.answer.users);
onChange(() => ask());
(async function poll() {
  if (!document.hidden || !model.answer) await follow();
  setTimeout(poll, POLL_MS);
})();

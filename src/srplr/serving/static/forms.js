// A field holds a draft. It joins the state only once the server has accepted it.
import { call, setKey } from "./api.js";
import { byId, element, say } from "./dom.js";
import { change, current } from "./state.js";
import { requestOf, viewOf } from "./views.js";

const FORMS = ["user-form", "query-form", "filter-form"];
const fieldsOf = (id) => [...byId(id).elements].filter((field) => field.name);
const shown = new Map(); // each field's value in the state, when it was last drawn
let submissions = 0;

export const userPath = (user) => `users/${encodeURIComponent(user)}`;

// A field follows the state when that changes, and otherwise keeps what was typed, with its error.
export function showForms(state) {
  for (const id of FORMS) {
    for (const field of fieldsOf(id).filter(({ name }) => shown.get(name) !== state[name])) {
      shown.set(field.name, (field.value = state[field.name]));
      if (id === "filter-form" && field.value) byId("filters").open = true;
      say(`${id}-error`, "");
    }
  }
}

async function check(patch) {
  if ("user" in patch) return patch.user && call(`${userPath(patch.user)}?k=1`);
  const request = requestOf({ ...current(), ...patch, view: "" });
  return call("recommend", { ...request, explain: false }).catch((error) => {
    if (error.status !== 422 || error.field.split(".")[0] in patch) throw error; // else not this form's
  });
}

function submitting(id, deedOf) {
  byId(id).oninput = () => say(`${id}-error`, "");
  byId(id).onsubmit = async (event) => {
    event.preventDefault();
    const patch = Object.fromEntries(fieldsOf(id).map((field) => [field.name, field.value.trim()]));
    const number = ++submissions, error = await check(patch).then(() => null, (refusal) => refusal);
    if (number !== submissions) return;
    say(`${id}-error`, error ? `Not applied. ${error.message}` : "");
    const fits = Object.keys(patch).every((name) => !patch[name] || name === "factor" || viewOf(current()).uses.includes(name));
    if (!error) change(fits ? patch : { ...patch, view: "" }, deedOf(patch));
  };
}

async function usersLike(text, offset = 0) {
  return (await call(`users?${new URLSearchParams({ q: text, offset })}`)).users;
}

export function wireForms(onKey, userCount) {
  submitting("user-form", ({ user }) => (user ? `Picked user ${user}` : "Removed the user"));
  submitting("query-form", ({ query }) => (query ? `Asked ${query}` : "Removed the query"));
  submitting("filter-form", () => "Changed the filters");
  byId("user").onfocus = byId("user").oninput = async () => {
    const text = byId("user").value, users = await usersLike(text).catch(() => []);
    if (text === byId("user").value) byId("users").replaceChildren(...users.map((value) => element("option", { value })));
  };
  byId("any-user").onclick = () => usersLike("", Math.floor(Math.random() * userCount())).then(
    ([user]) => user && change({ user, ...(!viewOf(current()).uses.includes("user") && { view: "" }) }, `Picked user ${user}`),
    (error) => say("user-form-error", error.message));
  byId("key-form").onsubmit = async (event) => {
    event.preventDefault();
    setKey(byId("key").value.trim());
    say("key-error", "");
    await onKey();
  };
}

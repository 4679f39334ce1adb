// Each placement: which parts of the state it uses, and the request that they make.
import { FILTERS } from "./state.js";

const STEERING = ["user", "dislike", ...FILTERS, "default_where"];
export const VIEWS = {
  next: { tab: "For you", title: "Recommended next", path: "recommend", uses: ["like", "query", ...STEERING] },
  again: {
    tab: "Again", title: "Take it again", path: "recommend", fixed: { seen: "only" },
    uses: ["like", ...STEERING.filter((name) => !name.endsWith("seen"))],
    lacks: (state) => !state.user && !state.like.length && "Pick a stored user, or like some items.",
  },
  cart: {
    tab: "Cart", title: "Goes with the cart", path: "recommend", uses: ["cart", ...STEERING],
    lacks: (state) => !state.cart.length && "Find an item, and add it to the cart.",
  },
  similar: {
    tab: "Similar", title: "Similar items", path: "similar", uses: ["item", ...STEERING],
    lacks: (state) => !state.item && "Find an item, and choose it.",
  },
  audience: {
    tab: "Audience", title: "Users most likely to take it", path: "audience", uses: ["item", "seen", "k"],
    lacks: (state) => !state.item && "Find an item, and choose it.",
  },
  trending: { tab: "Trending", title: "Trending now", path: "trending", uses: STEERING },
  new: { tab: "New", title: "Newest items", path: "new", uses: STEERING },
};
const NUMBERS = ["max_per_category", "max_seen", "new_items", "variety", "k"];
const DEFAULT_FACTOR = 2;

export const viewName = (state) => (Object.hasOwn(VIEWS, state.view) ? state.view : "next");
export const viewOf = (state) => VIEWS[viewName(state)];
export const factorOf = (state) => Number(state.factor || DEFAULT_FACTOR);

// The names of the parts that shape the list. Each is shown as a chip, and no other is sent.
export const inForce = (state) => viewOf(state).uses.filter((name) => state[name].length && name !== "factor");

export function requestOf(state) {
  const view = viewOf(state);
  const fields = inForce(state).map((name) => {
    if (name === "boost") return [name, { [state.boost]: factorOf(state) }];
    if (name === "default_where") return [name, false];
    const field = { like: "history", dislike: "dislikes" }[name] ?? name;
    return [field, NUMBERS.includes(name) && Number.isFinite(+state[name]) ? +state[name] : state[name]];
  });
  return { ...Object.fromEntries(fields), ...view.fixed, ...(view.path !== "audience" && { explain: true }) };
}

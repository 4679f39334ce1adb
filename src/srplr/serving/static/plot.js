// Beta densities for the dimensions that the last change moved most.
import { element } from "./dom.js";

const PANELS = 4, POINTS = 60, WIDTH = 240, HEIGHT = 48, TALLEST = 4, GLIDE_MS = 450;

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function outline(alpha, beta) {
  const xs = Array.from({ length: POINTS }, (_, i) => (i + 0.5) / POINTS);
  const logs = xs.map((x) => (alpha - 1) * Math.log(x) + (beta - 1) * Math.log(1 - x));
  const top = Math.max(...logs);
  const heights = logs.map((log) => Math.exp(log - top));
  const area = heights.reduce((sum, height) => sum + height) / POINTS;
  const y = (height) => HEIGHT * (1 - Math.min(height / area / TALLEST, 1));
  return `M0,${HEIGHT} ${xs.map((x, i) => `L${x * WIDTH},${y(heights[i])}`).join(" ")} L${WIDTH},${HEIGHT}`;
}

function end({ category, items }, side) {
  return element("span", { className: side, title: items.join("\n") },
    category && element("strong", {}, category), ...items.slice(0, 2).map((name) => element("span", {}, name)));
}

let plotted = null, plottedKey;

// `labels[d]` names the items at the low and the high end of dimension d.
export function drawTaste(container, now, labels) {
  const key = JSON.stringify([now, labels]), before = plotted;
  if (key === plottedKey) return;
  [plotted, plottedKey] = [now, key];
  if (!now || labels.length !== now.alpha.length) return container.replaceChildren();
  const flat = now.alpha.map(() => 1);
  const from = before?.alpha.length === flat.length ? before : { alpha: flat, beta: flat };
  const moved = (d) => Math.hypot(Math.log(now.alpha[d] / from.alpha[d]), Math.log(now.beta[d] / from.beta[d]));
  const dimensions = [...flat.keys()].sort((a, b) => moved(b) - moved(a)).slice(0, PANELS).sort((a, b) => a - b);

  const curves = dimensions.map(() => svg("path", { class: "now" }));
  container.replaceChildren(...dimensions.map((d, panel) => {
    const { low, high } = labels[d], nearer = now.mean[d] > labels[d].middle ? high : low;
    const label = `Between ${low.items[0]} and ${high.items[0]}, and nearer to ${nearer.items[0]}`;
    const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
    plot.append(svg("path", { class: "before", d: outline(from.alpha[d], from.beta[d]) }), curves[panel]);
    return element("figure", {}, plot, element("figcaption", {}, end(low, "low"), end(high, "high")));
  }));

  const started = performance.now();
  const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
  (function frame() {
    const share = still ? 1 : Math.min((performance.now() - started) / GLIDE_MS, 1);
    const between = (name, d) => from[name][d] + share * (now[name][d] - from[name][d]);
    dimensions.forEach((d, panel) => curves[panel].setAttribute("d", outline(between("alpha", d), between("beta", d))));
    if (share < 1) requestAnimationFrame(frame);
  })();
}

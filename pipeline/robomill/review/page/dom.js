// Elements and words. Users' text only ever enters the page as a text node.

/** @type {<S extends string>(selector: S) => S extends keyof Parts ? Parts[S] : HTMLElement} */
export const $ = (selector) => /** @type {never} */ (document.querySelector(selector));

/** @type {(content: Content) => (Node | string)[]} */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  return content ? [typeof content === "number" ? String(content) : content] : [];
}

/** @type {<N extends string>(name: N, properties?: Partial<Made<N>>, ...children: Content[]) => Made<N>} */
export const element = (name, properties, ...children) => {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag || "div");
  made.classList.add(...classes);
  made.append(...nodes(children));
  return /** @type {never} */ (Object.assign(made, properties));
};

/** @type {(name: string, attributes: Record<string, string | number>, ...children: Node[]) => SVGElement} */
export function svg(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.append(...children);
  return made;
}

/** @type {(parent: Element, ...children: Content[]) => void} */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/** @type {(target: HTMLElement, variables: Record<string, string | number>) => void} */
export function setVariables(target, variables) {
  for (const [name, value] of Object.entries(variables)) {
    target.style.setProperty(`--${name}`, String(value));
  }
}

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @type {(one: unknown, other: unknown) => boolean} */
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

const WHOLE = new Intl.NumberFormat("en");

/** @type {(value: number | null, digits?: number) => string} */
export function figure(value, digits = 4) {
  if (value === null) return "–";
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return WHOLE.format(value);
  const size = Math.abs(value);
  return size < 1e-3 || size >= 1e9 ? value.toExponential(1) : String(+value.toPrecision(digits));
}

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Stretch} stretch */
export const inFrames = ([first, stop]) =>
  stop - first > 1 ? `frames ${first}–${stop - 1}` : `frame ${first}`;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text Messages mark settings and commands with backticks. */
export const withCode = (text) =>
  text.split("`").map((piece, at) => (at % 2 ? element("code", {}, piece) : piece));

let fading = 0;

/** @param {string} text */
export function toast(text) {
  fill($("#toast"), withCode(text));
  clearTimeout(fading);
  fading = setTimeout(() => fill($("#toast")), Math.max(4000, 60 * text.length));
}

/** @typedef {(share: number) => void} OnShare */

/**
 * Call `moved` with the pointer's share of the width of `track`, from a press to its release.
 * @type {(press: PointerEvent, track: Element, moved: OnShare, released?: OnShare) => void}
 */
export function drag(press, track, moved, released) {
  if (press.button) return;
  const over = new AbortController();
  const share = (/** @type {PointerEvent} */ event) => {
    const box = track.getBoundingClientRect();
    return clamp((event.clientX - box.left) / box.width, 0, 1);
  };
  const until = { signal: over.signal };
  addEventListener("pointermove", (event) => moved(share(event)), until);
  addEventListener("pointerup", (event) => released?.(share(event)), until);
  for (const end of ["pointerup", "pointercancel"])
    addEventListener(end, () => over.abort(), until);
  moved(share(press));
}

/** Settles once the pointer is up. A part that is drawn anew while it is pressed gets no click. */
export let unpressed = Promise.resolve();
/** @type {(() => void) | null} */
let release = null;

/** @param {PointerEvent} event */
function notePointer({ type, buttons }) {
  if (type === "pointerdown" && !release) unpressed = new Promise((done) => (release = done));
  if (!release || buttons) return;
  setTimeout(release); // After the click.
  release = null;
}
// A menu swallows the release, which then shows only when the pointer moves.
for (const name of /** @type {const} */ (["down", "move", "up", "cancel"]))
  addEventListener(`pointer${name}`, notePointer, true);

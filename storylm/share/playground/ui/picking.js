// Picking a word or a token, and keeping it in view.

/**
 * Let one of a container's children be picked, by a click or with the arrow keys.
 * `pick` may bring its result into view, and the picked child is then kept in view too.
 * @param {HTMLElement} container @param {(index: number) => void} pick
 */
export function pickable(container, pick) {
  const pickInView = (/** @type {number} */ index) => {
    pick(index);
    reveal(container.children[index]);
  };
  container.tabIndex = 0;
  container.addEventListener("click", (event) => {
    const index = [...container.children].findIndex((one) => event.composedPath().includes(one));
    if (index >= 0 && getSelection()?.isCollapsed) pickInView(index); // not while selecting text
  });
  container.addEventListener("keydown", (event) => {
    const last = container.children.length - 1;
    const now = [...container.children].findIndex((child) => child.ariaCurrent);
    const [back, on] = [now < 0 ? last : now - 1, now + 1];
    const [left, right] = getComputedStyle(container).direction === "rtl" ? [on, back] : [back, on];
    const index = { ArrowLeft: left, ArrowRight: right, Home: 0, End: last }[event.key];
    if (index === undefined || last < 0 || event.altKey || event.metaKey) return; // those go Back
    event.preventDefault();
    pickInView(Math.max(0, Math.min(last, index)));
  });
}

/** Scroll no further than it takes to show an element. @param {Element} element */
export function reveal(element) {
  element.scrollIntoView({ block: "nearest" });
}

/**
 * Show which of a container's children is the picked one.
 * @param {HTMLElement} container @param {number | null} index
 */
export function showPicked(container, index) {
  [...container.children].forEach((child, place) => {
    child.ariaCurrent = place === index ? "true" : null;
  });
}

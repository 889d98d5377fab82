// The embedded data, element construction and number formats.

const dataElement = document.querySelector("#data");
export const pageData = JSON.parse(dataElement.textContent);
export const pageDigest = dataElement.dataset.digest;

/** Create "tag.class1.class2". Strings become text nodes, so no text is ever parsed as HTML. */
export function createElement(selector, properties = {}, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = Object.assign(document.createElement(tagName), properties);
  element.classList.add(...classNames);
  replaceChildren(element, ...children);
  return element;
}

/** Like `element.replaceChildren`, but flattens arrays and omits false, null and undefined. */
export function replaceChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export const createNote = (...children) => createElement("p.note", {}, children);
export const createHeading = (text) => createElement("h2", {}, text);
export const createKey = (key) => createElement("kbd", { ariaHidden: true }, key);
export const getLabelClass = (label) => `label-${pageData.labels.indexOf(label)}`;
export const createChip = (label) =>
  createElement(`b.chip.${getLabelClass(label)}`, { dir: "auto" }, label);

export function createButton(text, onclick, { key, ...properties } = {}) {
  return createElement("button", { onclick, ...properties }, text, key && createKey(key));
}

/** A label filter. `onChange` receives a label, or null for all labels. */
export function createLabelFilter(selectedLabel, onChange) {
  const choices = [null, ...pageData.labels];
  const options = choices.map((label) =>
    createElement("option", { selected: label === selectedLabel }, label ?? "All labels"),
  );
  const onchange = (event) => onChange(choices[event.target.selectedIndex]);
  return createElement("select", { ariaLabel: "Label", onchange }, options);
}

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

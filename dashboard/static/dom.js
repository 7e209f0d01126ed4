// Building and updating the page. A string only ever becomes a text node or an attribute's value.

/** An element, as in h("a.chip.held", {href}, "text"). Arrays of children are flattened, and blanks skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const { style = {}, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false && value !== "";
}

/** Give `parent` these children by changing only what differs, so focus, selection and scrolling survive. */
export function update(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, index) => (old[index] ? patch(old[index], child) : parent.append(child)));
  for (const extra of old.slice(children.length)) extra.remove();
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = fresh.data);
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the viewer's choice.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the style attribute, but not the style object.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  update(old, [...fresh.childNodes]);
}

export function card(name, title, aside, ...body) {
  return h(`section.card.${name}`, h(".card-head", h("h2", title), aside), body);
}

export function table(headings, rows) {
  const row = (tag) => (cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, cell)),
    );
  return h(".scrolls", h("table", h("thead", row("th")(headings)), h("tbody", rows.map(row("td")))));
}

export function note(...text) {
  return h("p.note", text);
}

/** A message of the pool's, with what it has in backquotes set as code. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

export function chip(kind, text = kind, title = null) {
  return h(`span.chip.${kind}`, { title }, text);
}

/** The position of a span of time on a track that runs from `from` to `to`. */
export function placed(start, end, from, to) {
  const percent = (seconds) => `${((100 * seconds) / (to - from)).toFixed(2)}%`;
  const left = Math.max(start, from);
  return { left: percent(left - from), width: percent(Math.min(end, to) - left) };
}

/** The button that unfolds a list of which `hidden` items are folded away. */
export function showMore(choice, choices, hidden) {
  const attributes = { "data-choice": choice, value: choices[choice] ? 0 : 1 };
  return hidden > 0 && h("button.more", attributes, choices[choice] ? "Show fewer" : `Show ${hidden} more`);
}

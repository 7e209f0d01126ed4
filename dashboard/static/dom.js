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

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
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

export function percent(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(2)}%`;
}

/** The position of a span of time on a track that runs from `from` to `to`. */
export function placed(start, end, from, to) {
  const left = Math.max(start, from);
  return { left: percent(left - from, to - from), width: percent(Math.min(end, to) - left, to - from) };
}

/** A bar of `whole`, with a part for each of {kind: amount}. Later parts lie over earlier ones. */
export function meter(whole, parts) {
  const part = ([kind, amount]) => h(`i.${kind}`, { style: { width: percent(Math.min(amount, whole), whole) } });
  return h(".meter", Object.entries(parts).map(part));
}

/** Buttons of which one is chosen. `options` are pairs of a number and its label. */
export function choiceButtons(choice, title, options, chosen) {
  const button = ([value, label]) =>
    h("button", { "data-choice": choice, value, "aria-pressed": String(value === chosen) }, label);
  return h(".choices", { role: "group", "aria-label": title }, options.map(button));
}

/** The button that unfolds a list of which `hidden` items are folded away. */
export function showMore(choice, choices, hidden) {
  const attributes = { "data-choice": choice, value: choices[choice] ? 0 : 1 };
  return hidden > 0 && h("button.more", attributes, choices[choice] ? "Show fewer" : `Show ${hidden} more`);
}

// Describe elements with h(), and make the page match with render(). Elements that stay are
// kept, and with them the focus, the scroll position and what was typed. Text is never parsed.

const SVG = "http://www.w3.org/2000/svg";
const TYPED = "textarea, input:not([type=radio])";

/** h("a.button.primary", {href}, "Open"). The properties are optional; `key` names a list's item. */
export function h(selector, ...rest) {
  const props = rest[0]?.constructor === Object && !rest[0].selector ? rest.shift() : {};
  return { selector, props, children: rest };
}

export function render(parent, ...children) {
  const seen = new Map();
  const wanted = new Map();
  for (const child of children.flat(Infinity)) {
    if (!child && child !== 0) continue;
    const name = `${child.selector} ${child.props?.key}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    wanted.set(`${seen.get(name)} ${name}`, child);
  }
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(node.key)) kept.set(node.key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? Object.assign(create(child, parent), { key });
    if (child.selector) update(node, child);
    else if (node.textContent !== String(child)) node.textContent = child;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ selector }, parent) {
  if (!selector) return document.createTextNode("");
  const tag = selector.split(".")[0];
  return document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
}

function update(element, description) {
  if (element.description === description) return;
  const { selector, props, children } = (element.description = description);
  const classes = [...selector.split(".").slice(1), props.class].flat().filter(Boolean);
  const old = element.props ?? {};
  element.props = { ...props, key: null, class: classes.join(" ") || null };
  for (const name in { ...old, ...element.props }) {
    const value = element.props[name] ?? null;
    if (value === (old[name] ?? null)) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") element.style.cssText = value ?? "";
    else if (name === "value" && element.matches(TYPED)) {
      if (element.value !== (value ?? "")) element.value = value ?? "";
    } else if (value === null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  if (selector !== "output") render(element, children); // its text is set by its form
}

// Builds elements, and brings the page up to date without taking focus, scrolling or typed text.

// Strings among the children become text, never markup.
export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function painted() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

// Only for what the server's templates have made, which escape users' text.
export function parsed(html) {
  return element("template", { innerHTML: html }).content;
}

export function patchChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const idOf = (node) => node.getAttribute?.("id") ?? "";
  const ids = new Set(wanted.map(idOf));
  let next = parent.firstChild;
  const drop = () => {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  };
  for (const node of wanted) {
    while (next && !ids.has(idOf(next))) drop();
    const id = idOf(node);
    // A node with an id is never moved, as that would take its focus. What precedes it goes.
    if (id && [...parent.children].some((child) => idOf(child) === id)) {
      while (next && idOf(next) !== id) drop();
    }
    if (next && next.nodeName === node.nodeName && idOf(next) === id) {
      patch(next, node);
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
  while (next) drop();
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isWidget = old.localName.startsWith("nasop-");
  for (const { name } of [...old.attributes]) {
    const isTheServers = isWidget ? name.startsWith("data-") : name !== "open";
    if (isTheServers && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === "value" && old.localName === "input") old.value = value;
    if (name === "selected") old.selected = true;
  }
  if (old.type === "checkbox") old.checked = old.defaultChecked;
  if (!isWidget && !old.hasAttribute("data-kept")) patchChildren(old, fresh);
}

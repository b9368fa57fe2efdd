// Building and updating elements. Strings only ever become text or attribute values.

/** @typedef {Node | string | false} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes */

const drawn = new Set(["svg", "path", "rect", "line"]);

/**
 * @param {string} selector a tag, and any classes after dots
 * @param {Attributes} attributes of which those that are false are left out
 * @param {...Child} children
 * @returns {Element}
 */
export function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = drawn.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) made.setAttribute(name, String(value));
  }
  made.append(...children.filter((child) => child !== false));
  return made;
}

/**
 * Gives the element with that id these children. It changes only what differs, so that focus and selected text stay.
 * @param {string} id
 * @param {...Child} children
 */
export function show(id, ...children) {
  patch(/** @type {Element} */ (document.getElementById(id)), element("div", {}, ...children));
}

/**
 * @param {Node} parent
 * @param {Node} model whose children it may take
 */
function patch(parent, model) {
  const present = [...parent.childNodes], wanted = [...model.childNodes];
  present.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((next, i) => {
    const node = present[i];
    if (!node) {
      parent.appendChild(next);
    } else if (node instanceof Element && next instanceof Element && node.tagName === next.tagName) {
      node.getAttributeNames().filter((name) => !next.hasAttribute(name)).forEach((name) => node.removeAttribute(name));
      for (const { name, value } of next.attributes) {
        if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      }
      patch(node, next);
    } else if (!node.isEqualNode(next)) {
      node.replaceWith(next);
    }
  });
}

// Brings what is shown up to date in place, so that the reader keeps their focus and selection.

export function patch(shown, fresh) {
  const focused = document.activeElement;
  const key = shown.contains(focused) && keyOf(focused);
  const nth = key && alike(shown, key).indexOf(focused);
  patchChildren(shown, fresh);
  if (key && !focused.isConnected) {
    const found = alike(shown, key);
    (found[nth] ?? found.at(-1) ?? shown.querySelector("h1")).focus({ preventScroll: true });
  }
}

function patchChildren(shown, fresh) {
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, index) => {
    const old = before[index];
    if (!old) shown.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patchChildren(old, node);
  });
  for (const old of before.slice(after.length)) old.remove();
}

const keyOf = (element) => element.getAttribute("href") ?? element.getAttribute("name");
const alike = (root, key) => [...root.querySelectorAll("[href], [name]")].filter((each) => keyOf(each) === key);

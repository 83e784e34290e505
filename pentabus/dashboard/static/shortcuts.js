// Keys that act on the whole page, unless somebody is typing.

const FIELDS = "input, textarea, select";

/**
 * A field can vanish under the cursor, as when somebody else answers its question. The keys that
 * follow were meant for it, until the person clicks, moves the focus or presses Escape.
 */
export function listenFor(shortcuts) {
  let inField = false;
  addEventListener("focusin", ({ target }) => (inField = target.matches(FIELDS)));
  for (const type of ["pointerdown", "submit", "close"])
    addEventListener(type, () => (inField = false), { capture: true });
  addEventListener("keydown", press, { capture: true }); // before Enter submits a form

  function press(event) {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    const typing = target.closest(`${FIELDS}, dialog`);
    inField = target.matches(FIELDS) || (inField && key !== "Escape");
    if (typing || inField || ctrlKey || metaKey || altKey || !shortcuts[key]) return;
    event.preventDefault();
    shortcuts[key]();
  }
}

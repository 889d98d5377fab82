// Routing, keyboard dispatch and status messages.

const MESSAGE_TIMEOUT_MS = 4000;
const messageElement = document.querySelector("#message");
const viewElement = document.querySelector("#view");
let messageTimer;

/** A request that the server refused or did not receive, as opposed to a bug in the page. */
export class RequestError extends Error {}

/** Show a status message. An error stays until it is clicked or replaced. */
export function showMessage(text, { isError = false } = {}) {
  clearTimeout(messageTimer);
  messageElement.hidePopover(); // Showing it again puts it above an open dialog.
  messageElement.textContent = text;
  messageElement.className = isError ? "error" : "";
  messageElement.showPopover();
  if (!isError) messageTimer = setTimeout(() => messageElement.hidePopover(), MESSAGE_TIMEOUT_MS);
}

export function clearError() {
  if (messageElement.className) messageElement.hidePopover();
}

export const focusMain = () => document.querySelector("main").focus({ preventScroll: true });

/** `views` maps each name in the navigation to an async function that returns its element. */
export function startRouter(views) {
  async function showView() {
    const hash = location.hash;
    const [requestedName, query] = hash.slice(1).split("?");
    const name = Object.hasOwn(views, requestedName) ? requestedName : "overview";
    let element;
    viewElement.inert = true;
    try {
      element = await views[name](new URLSearchParams(query));
    } finally {
      if (hash === location.hash) viewElement.inert = false;
    }
    if (hash !== location.hash) return; // A later navigation has superseded this one.
    document.body.dataset.view = name;
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    }
    viewElement.replaceChildren(element);
    document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest" });
    scrollTo(0, 0);
    focusMain();
    element.querySelector("[autofocus]")?.focus();
  }
  addEventListener("hashchange", showView);
  showView();
  return showView;
}

/** The name of the key. On a non-Latin layout, it is that of the key's position on a US layout. */
function getKeyName({ key, code }) {
  if (/^(Digit|Key)/.test(code) && (code.startsWith("Digit") || !/^[a-z]$/i.test(key))) {
    return code.at(-1).toLowerCase();
  }
  return key.length === 1 ? key.toLowerCase() : key;
}

// The elements of class "shortcuts" in the topmost layer receive keys through `handleKey`.
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select");
  const isActivation = event.key === "Enter" && event.target.matches("a, button, summary");
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping || isActivation) return;
  // A key that is held down must not answer questions that nobody has read.
  if (event.repeat && !event.key.startsWith("Arrow")) return;
  const layer = document.querySelector("dialog[open]") ?? viewElement;
  if (layer.inert) return;
  const handlers = [...layer.querySelectorAll(".shortcuts")];
  if (handlers.some((element) => element.handleKey(getKeyName(event), event))) {
    event.preventDefault();
  }
});

addEventListener("unhandledrejection", (event) => {
  showMessage(event.reason.message, { isError: true });
  if (event.reason instanceof RequestError) event.preventDefault();
});
messageElement.onclick = () => messageElement.hidePopover();

// Direct HTTP requests to the tab's session on the server, which bypass Streamlit's reruns.

const UNREACHABLE_MESSAGE =
  "The server does not respond, so the change was not applied. Check that it is running, and reload the page.";
// The time that a restarted server may take to assign this tab a new session.
const RECONNECT_TIMEOUT_MS = 15_000;
// The delay before the busy indicator appears. shell.css uses the same delay for a rerun.
const SLOW_REQUEST_MS = 800;

const resolveUrl = (path) => new URL(path, import.meta.url);
const sleep = (milliseconds = 0) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const findNearest = (stops, value) => stops.reduce((a, b) => (Math.abs(b - value) < Math.abs(a - value) ? b : a));

// One predicate per pending request: whether it is overdue and the page still needs it.
const overduePredicates = new Set();

function updateBusyIndicator() {
  const isSlow = overduePredicates.values().some((isOverdue) => isOverdue());
  document.documentElement.toggleAttribute("data-cc-slow", isSlow);
}

// Await `request`, and show the busy indicator after SLOW_REQUEST_MS for as long as `isNeeded()` is true.
async function trackRequest(request, isNeeded = () => true) {
  let isLate = false;
  const isOverdue = () => isLate && isNeeded();
  const timer = setTimeout(() => {
    isLate = true;
    updateBusyIndicator();
  }, SLOW_REQUEST_MS);
  overduePredicates.add(isOverdue);
  try {
    return await request;
  } finally {
    clearTimeout(timer);
    overduePredicates.delete(isOverdue);
    updateBusyIndicator();
  }
}

class Connection {
  sessionId = null;
  // The last revision that the server has confirmed, and the last that a rerun has rendered.
  confirmedRevision = 0;
  renderedRevision = 0;
  // The HTML of a client-side error, which takes precedence over the server's message.
  errorHtml = "";
  // The promise of the loop that sends the queue, or null while the queue is idle.
  sending = null;
  // Set when their components mount.
  view = null;
  messageBox = null;
  requestRerun = null;

  #queue = [];
  #taskCount = 0;
  #rendering = null;
  #lastDownloadToken = null;

  // Return whether a rerun at `revision` predates the user's latest edit.
  isStale({ revision }) {
    return this.#taskCount > 0 || revision < this.confirmedRevision;
  }

  attachSession(sessionId) {
    if (sessionId === this.sessionId) return;
    Object.assign(this, { sessionId, confirmedRevision: 0, renderedRevision: 0, errorHtml: "" });
  }

  updateBusyAttribute() {
    const isBusy = this.#taskCount > 0 || this.renderedRevision < this.confirmedRevision;
    document.documentElement.toggleAttribute("data-cc-busy", isBusy);
  }

  // Run `task`. The rerun is deferred until all tasks have finished, so that it does not compete with them.
  async runTask(task) {
    this.#taskCount++;
    this.updateBusyAttribute();
    try {
      await task();
    } finally {
      if (--this.#taskCount === 0) {
        for (const { slider } of document.querySelectorAll(".cc-slider")) slider.syncWithServer();
        this.requestRerun?.();
      }
      this.updateBusyAttribute();
    }
  }

  // Start a task that lasts until the returned function is called, such as a whole drag.
  beginTask() {
    const { promise, resolve } = Promise.withResolvers();
    this.runTask(() => promise);
    return resolve;
  }

  async postRequest(path, body) {
    const url = resolveUrl(`session/${this.sessionId}/${path}`);
    const response = await trackRequest(fetch(url, { method: "POST", body }));
    if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
    const result = await response.json();
    this.confirmedRevision = Math.max(this.confirmedRevision, result.revision ?? 0);
    return result;
  }

  // Request reruns until a restarted server has created a new session.
  async renewSession() {
    const oldId = this.sessionId;
    const deadline = performance.now() + RECONNECT_TIMEOUT_MS;
    while (this.sessionId === oldId && performance.now() < deadline) {
      this.requestRerun?.();
      await sleep(500);
    }
  }

  // Queue `command`, as a preview unless `final`. Queued requests that it supersedes are dropped.
  sendCommand(command, final = true) {
    const getTarget = ({ command }) => JSON.stringify({ ...command, to: null });
    const request = { command, final };
    const isSuperseded = (old) => !old.final || (final && command && getTarget(old) === getTarget(request));
    this.#queue = [...this.#queue.filter((old) => !isSuperseded(old)), request];
    this.errorHtml = "";
    this.sending ??= this.runTask(() => this.#drainQueue());
  }

  async #drainQueue() {
    while (this.#queue.length) {
      const request = this.#queue.shift();
      const result = await this.postRequest("command", JSON.stringify(request)).catch(() => null);
      if (!result && request.final) this.showError(UNREACHABLE_MESSAGE);
      // The server processes the next command while this result is rendered.
      await this.#rendering;
      if (result?.view) this.#rendering = this.view?.switchStream(result.view, result.panels, !request.final);
    }
    this.sending = null;
    return this.#rendering;
  }

  // Show `html` in a popover, which is visible at any scroll position and causes no layout shift.
  showMessage(html) {
    if (!this.messageBox?.isConnected) return;
    this.messageBox.firstChild.innerHTML = html;
    this.messageBox.togglePopover(Boolean(html));
  }

  showError(text) {
    if (this.view) this.view.serial = 0;
    this.errorHtml = createElement("p", "cc-notice cc-error", null, text).outerHTML;
    this.showMessage(this.errorHtml);
  }

  async downloadFile({ token, name }) {
    if (token === this.#lastDownloadToken) return;
    this.#lastDownloadToken = token;
    const response = await fetch(resolveUrl(`session/${this.sessionId}/download/${token}`)).catch(() => null);
    if (response?.ok) saveFile(name, await response.blob());
    else this.showError(`${name} did not arrive. Try again.`);
  }
}

const connection = new Connection();

function mountConnection({ data, parentElement, setTriggerValue }) {
  if (!parentElement.contains(connection.messageBox)) {
    const box = Object.assign(createElement("div", "cc-message", parentElement), { popover: "manual", role: "alert" });
    connection.messageBox = box;
    createElement("div", "", box);
    Object.assign(createElement("button", "cc-dismiss", box, "×"), { ariaLabel: "Dismiss" }).onclick = () => {
      connection.errorHtml = "";
      connection.showMessage("");
      connection.runTask(() => connection.postRequest("dismiss").catch(() => null));
    };
  }
  connection.requestRerun = () => setTriggerValue("rerun", performance.now());
  connection.renderedRevision = data.revision;
  connection.updateBusyAttribute();
  connection.showMessage(connection.errorHtml || data.message);
  if (data.file) connection.downloadFile(data.file);
}

document.addEventListener("click", ({ target }) => {
  const command = target.closest?.(".cc-fix")?.dataset.command;
  if (command) connection.sendCommand(JSON.parse(command));
});

// A client-side error persists until the user's next input.
document.addEventListener("change", () => (connection.errorHtml = ""), { capture: true });

// Track the pointer of `startEvent` until it is released, and return the pointermove handler.
// `getCommand(event)` returns the command for a position, or null if it would change nothing.
function trackDrag(node, startEvent, getCommand, onEnd) {
  const endTask = connection.beginTask();
  let lastCommand = null;
  let hasMoved = false;
  const handleMove = (event) => {
    const command = getCommand(event);
    if (JSON.stringify(command) === JSON.stringify(lastCommand)) return;
    lastCommand = command;
    hasMoved = true;
    connection.sendCommand(command, false);
  };
  node.setPointerCapture(startEvent.pointerId);
  node.onpointermove = handleMove;
  node.onpointerup = node.onpointercancel = (event) => {
    node.onpointermove = node.onpointerup = node.onpointercancel = null;
    onEnd?.();
    if (hasMoved) connection.sendCommand(event.type === "pointerup" ? lastCommand : null);
    endTask();
  };
  return handleMove;
}

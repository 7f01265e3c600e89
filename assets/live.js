// A PageView that polls the server for frames until its stream is done.
// The engines run only while they are polled, so closing the tab or changing a setting stops them.

// The time that a drag must be idle before the engines compute the remaining cells.
const DRAG_IDLE_MS = 200;
// A stream also ends when new settings replace it. This is the time allowed for the new stream to arrive.
const STREAM_GRACE_MS = 1500;

const STREAM_LOST_MESSAGE =
  "The server's result stream cannot be reached, so these charts are missing or incomplete. " +
  "Check that the server is running, and reload the page.";

let plotlyPromise;

// Resolve to a truthy value once Plotly is loaded, or to null on failure, in which case the next call retries.
function loadPlotly() {
  plotlyPromise ??= window.Plotly ? Promise.resolve(true) : new Promise((resolve) => {
    const onerror = () => resolve((plotlyPromise = null));
    Object.assign(createElement("script", "", document.head), { onload: resolve, onerror, src: resolveUrl("plotly.js") });
  });
  return plotlyPromise;
}

// Let the browser paint one chart before the next is drawn. A hidden tab never paints, hence the timeout.
const waitForPaint = () => Promise.race([new Promise(requestAnimationFrame), sleep(50)]).then(() => sleep());

class LiveView extends PageView {
  serial = 0;
  sessionId = null;
  #streamId = null;
  #lostNotice = null;

  constructor(parent) {
    // A click carries either a command or a model's label.
    super(parent, (data) => connection.sendCommand(data.type ? data : { type: "select", model: data }), positionHandles);
    this.node.view = this;
    this.node.classList.add("cc-live");
  }

  // Switch to `stream`, and render the `panels` that came with it. Resolve once its first frame is rendered.
  async switchStream({ cells, stream, serial }, panels = {}, isDragging = false) {
    if (serial <= this.serial && !(stream === this.#streamId && this.node.dataset.state === "lost")) return;
    this.serial = serial;
    this.#streamId = stream;
    Object.assign(this.node.dataset, { stream, state: "running" });
    this.#lostNotice?.remove();
    this.setCells(cells);
    for (const [id, cell] of this.cells) if (!panels[id]) cell.markStale();
    const firstFrame = isDragging ? null : this.#fetchFrame(stream, 0);
    for (const [id, panel] of Object.entries(panels)) {
      // Yield between charts, so that the next pointer event reaches the server while the rest is drawn.
      if (isDragging && panel.figure) await sleep();
      await this.cells.get(id)?.renderPanel(panel);
    }
    if (isDragging) {
      this.node.dispatchEvent(new CustomEvent("cc-preview-rendered", { bubbles: true }));
      sleep(DRAG_IDLE_MS).then(() => {
        if (this.#streamId === stream && !connection.sending) this.#pollStream(stream, this.#fetchFrame(stream, 0));
      });
      return;
    }
    if (Object.keys(panels).length) await waitForPaint();
    await new Promise((resolve) => this.#pollStream(stream, firstFrame, resolve).finally(resolve));
  }

  async #fetchFrame(stream, sinceVersion) {
    const request = fetch(resolveUrl(`stream/${stream}?since=${sinceVersion}`), { cache: "no-store" });
    // Once no cell is stale, the engines' progress bars replace the busy indicator.
    const isNeeded = () => this.#streamId === stream && this.node.querySelector(".cc-stale");
    const response = await trackRequest(request, isNeeded).catch(() => null);
    return response?.ok ? response.json().catch(() => null) : null;
  }

  async #pollStream(stream, nextFrame, onRendered) {
    const isCurrent = () => this.#streamId === stream && this.node.isConnected;
    while (await loadPlotly()) {
      const frame = await nextFrame;
      if (!isCurrent()) return;
      if (!frame) break;
      // The server computes the next frame while this one is drawn.
      if (!frame.done) nextFrame = this.#fetchFrame(stream, frame.version);
      for (const [id, panel] of Object.entries(frame.panels)) {
        await this.cells.get(id)?.renderPanel(panel);
        if (panel.figure) await waitForPaint();
        if (!isCurrent()) return;
      }
      onRendered?.();
      this.node.dispatchEvent(new CustomEvent("cc-frame", { bubbles: true }));
      if (frame.done) {
        this.node.dataset.state = "settled";
        return;
      }
    }
    onRendered?.();
    await sleep(STREAM_GRACE_MS);
    if (!isCurrent()) return;
    this.node.dataset.state = "lost";
    this.#lostNotice ??= createElement("p", "cc-notice cc-error", null, STREAM_LOST_MESSAGE);
    this.node.before(this.#lostNotice);
  }
}

function mountView({ data, parentElement }) {
  const view = parentElement.querySelector(".cc-view")?.view ?? new LiveView(parentElement);
  connection.view = view;
  if (view.sessionId !== data.session) Object.assign(view, { sessionId: data.session, serial: 0 });
  view.switchStream(data);
}

const COMPONENTS = {
  connection: mountConnection,
  view: mountView,
  slider: mountSlider,
  undo: mountUndo,
  upload: mountUpload,
};

export default function mountComponent(component) {
  connection.attachSession(component.data.session);
  COMPONENTS[component.data.component](component);
}

// A slider for one value or for the two ends of a range. Unlike Streamlit's, it sends commands during a drag,
// and only for the end that moved.

class Slider {
  constructor(parent, count) {
    this.node = createElement("div", "cc-slider", parent);
    this.node.slider = this;
    this.label = createElement("span", "cc-has-help", createElement("div", "cc-control-label", this.node));
    this.track = createElement("div", "cc-track", this.node);
    this.fill = createElement("i", "", this.track);
    this.thumbs = Array.from({ length: count }, (_, end) => {
      const thumb = Object.assign(createElement("div", "cc-thumb", this.track), { role: "slider", tabIndex: 0 });
      createElement("span", "", thumb);
      thumb.onkeydown = (event) => this.handleKey(event, end);
      return thumb;
    });
    this.track.onpointerdown = (event) => event.button === 0 && this.startDrag(event);
  }

  // Display the data of the last rerun, unless the user has edited since.
  syncWithServer() {
    if (this.values && connection.isStale(this.data)) return;
    const { label, help, stops, values, command } = this.data;
    Object.assign(this, { stops, command });
    Object.assign(this.label, { textContent: label, title: help });
    this.values = [...values];
    this.render();
  }

  getStopIndex(end) {
    return this.stops.indexOf(findNearest(this.stops, this.values[end]));
  }

  render() {
    const fractions = this.values.map((_, end) => this.getStopIndex(end) / (this.stops.length - 1));
    const [low, high] = fractions.length > 1 ? fractions : [0, fractions[0]];
    Object.assign(this.fill.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
    this.track.classList.toggle("cc-thumbs-adjacent", fractions.length > 1 && high > low && high - low < 0.15);
    this.thumbs.forEach((thumb, end) => {
      thumb.style.left = `${100 * fractions[end]}%`;
      thumb.firstChild.textContent = Number(this.values[end].toPrecision(6));
      thumb.ariaLabel = this.label.textContent + (fractions.length > 1 ? [", from", ", up to"][end] : "");
      Object.assign(thumb, { ariaValueNow: this.values[end], ariaValueMin: this.stops[0], ariaValueMax: this.stops.at(-1) });
    });
  }

  // Move the thumb `end` to the stop at `index`, clamped at the other thumb, and return the command for it.
  moveThumb(end, index) {
    const otherIndex = this.values.length > 1 ? this.getStopIndex(1 - end) : null;
    const minIndex = end === 1 ? otherIndex : 0;
    const maxIndex = end === 0 && otherIndex !== null ? otherIndex : this.stops.length - 1;
    this.values[end] = this.stops[Math.min(Math.max(index, minIndex), maxIndex)];
    this.render();
    return { ...this.command, ...(otherIndex === null ? {} : { end }), to: this.values[end] };
  }

  handleKey(event, end) {
    const count = this.stops.length;
    const page = Math.ceil(count / 10);
    const arrowSteps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
    const steps = { ...arrowSteps, PageDown: -page, PageUp: page, Home: -count, End: count };
    if (!(event.key in steps)) return;
    event.preventDefault();
    const before = this.values[end];
    const command = this.moveThumb(end, this.getStopIndex(end) + steps[event.key]);
    if (command.to !== before) connection.sendCommand(command);
  }

  startDrag(startEvent) {
    const bounds = this.track.getBoundingClientRect();
    const getPosition = (event) => ((event.clientX - bounds.left) / bounds.width) * (this.stops.length - 1);
    const before = [...this.values];
    const startIndices = this.values.map((_, end) => this.getStopIndex(end));
    const isOnThumb = this.thumbs.includes(startEvent.target.closest(".cc-thumb"));
    const nearestEnd = Number(startIndices.length > 1 && getPosition(startEvent) > (startIndices[0] + startIndices[1]) / 2);
    const offset = isOnThumb ? startIndices[nearestEnd] - getPosition(startEvent) : 0;
    startEvent.preventDefault();
    this.thumbs[nearestEnd].focus();
    const getCommand = (event) => {
      const index = Math.round(getPosition(event) + offset);
      // If the thumbs coincide, the drag direction selects the end.
      const end = startIndices[0] === startIndices[1] ? Number(index > startIndices[0]) : nearestEnd;
      this.values = [...before];
      const command = this.moveThumb(end, index);
      if (this.getStopIndex(end) !== startIndices[end]) return command;
      this.values = [...before];
      this.render();
      return null;
    };
    trackDrag(this.track, startEvent, getCommand)(startEvent);
  }
}

function mountSlider({ data, parentElement }) {
  const slider = parentElement.querySelector(".cc-slider")?.slider ?? new Slider(parentElement, data.values.length);
  slider.data = data;
  slider.syncWithServer();
}

// A grid of cells that hold figures, tables or HTML, shared by the dashboard and the HTML report.
// Figures are updated with Plotly.react, so they never flash empty, and the user's zoom is restored on each update.

function createElement(tag, className, parent, text) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  if (text !== undefined) node.textContent = text;
  parent?.append(node);
  return node;
}

function saveFile(name, content) {
  const link = createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

// In pixels: the width per tick label, the minimum width of a subplot, and the height of a row of subplots.
const TICK_WIDTH = 62;
const ROTATED_TICK_WIDTH = 19;
const MIN_SUBPLOT_WIDTH = 125;
// The minimum in a cell that fills the viewport's height, where a second row would overflow the screen.
const MIN_FILL_SUBPLOT_WIDTH = 110;
const SUBPLOT_ROW_HEIGHT = 180;

// An exported figure's size. Printed at a column width of 86 mm, its labels are 8 pt. Subplot grids span two columns.
const EXPORT_SIZE = { width: 400, height: 300 };

// Return a figure's data as CSV, with one row per point. A band gives its outline, and a heatmap one row per cell.
function formatFigureCsv({ data, layout }) {
  const quoteText = (text) => {
    const plainText = new DOMParser().parseFromString(text, "text/html").body.textContent;
    return `"${plainText.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`; // prevents formula injection
  };
  const getAxisTitle = (axis) => layout[`${axis[0]}axis${axis.slice(1)}`]?.title?.text ?? "";
  const rows = ["trace,name,x axis,y axis,x,y,x sdev,y sdev,z"];
  data.forEach(({ name, xaxis = "x", yaxis = "y", x = [], y = [], z, error_x, error_y }, n) => {
    const labels = [n + 1, ...[name ?? "", getAxisTitle(xaxis), getAxisTitle(yaxis)].map(quoteText)];
    const points = z
      ? z.flatMap((row, j) => row.map((value, i) => [x[i], y[j], null, null, value]))
      : x.map((value, i) => [value, y[i], error_x?.array?.[i], error_y?.array?.[i], null]);
    for (const point of points) rows.push([...labels, ...point.map((v) => (typeof v === "string" ? quoteText(v) : v))].join());
  });
  return rows.join("\n") + "\n";
}

// Wrap subplots into more rows if they would be narrower than `minWidth`. Return the row count, or 0 if unchanged.
function wrapSubplots(layout, { count, columns, gap }, width, minWidth) {
  const maxColumns = Math.max(1, Math.floor(width / minWidth));
  if (maxColumns >= columns) return 0;
  const rows = Math.ceil(count / maxColumns);
  const columnCount = Math.ceil(count / rows);
  const [totalWidth, totalHeight] = [columnCount - gap[0], rows - gap[1]];
  for (let n = 0; n < count; n++) {
    const [row, column, suffix] = [Math.floor(n / columnCount), n % columnCount, n ? n + 1 : ""];
    layout[`xaxis${suffix}`].domain = [column / totalWidth, Math.min(1, (column + 1 - gap[0]) / totalWidth)];
    layout[`yaxis${suffix}`].domain = [(rows - 1 - row) / totalHeight, Math.min(1, (rows - row - gap[1]) / totalHeight)];
  }
  return rows;
}

// Limit the x ticks to what fits in `width`. Explicit tick labels are rotated before any are dropped.
function thinTicks(layout, width) {
  for (const [name, axis] of Object.entries(layout)) {
    if (!name.startsWith("xaxis")) continue;
    const [from, to] = axis.domain ?? [0, 1];
    const axisWidth = (width - layout.margin.l - layout.margin.r) * (to - from);
    const maxLabelLength = Math.max(0, ...(axis.ticktext ?? []).map((text) => text.replace(/<[^>]*>/g, "").length));
    if (maxLabelLength * 7 * axis.ticktext?.length > axisWidth) {
      const step = Math.ceil((ROTATED_TICK_WIDTH * axis.ticktext.length) / axisWidth);
      const [tickvals, ticktext] = [axis.tickvals, axis.ticktext].map((all) => all.filter((_, n) => n % step === 0));
      Object.assign(axis, { tickangle: -40, automargin: true, tickvals, ticktext });
    } else if (axis.nticks && axis.type !== "category") {
      axis.nticks = Math.max(2, Math.min(axis.nticks, Math.floor(axisWidth / TICK_WIDTH) + 1));
    }
  }
}

class Cell {
  zoomRanges = {};

  constructor(parentView, id) {
    this.parentView = parentView;
    this.id = id;
    this.node = createElement("section", "cc-cell");
    this.node.dataset.cell = id;
    this.header = createElement("header", "", this.node);
    this.title = createElement("h3", "", this.header);
    this.toolbar = createElement("span", "cc-tools", this.header);
    this.body = createElement("div", "cc-body", this.node);
    new ResizeObserver(() => this.handleResize()).observe(this.body);
  }

  applySpec({ title, width, height, help, view }) {
    this.title.textContent = title;
    this.title.title = help;
    this.title.classList.toggle("cc-has-help", Boolean(help));
    this.header.hidden = !title;
    this.node.style.setProperty("--width", width);
    this.node.dataset.width = width;
    this.node.classList.toggle("cc-fill", height === "fill");
    this.body.style.setProperty("--height", height === "fill" ? "auto" : height);
    if (view !== this.view) [this.zoomRanges, this.panelJson] = [{}, null];
    this.view = view;
  }

  // Dim the content, which belongs to earlier settings, until it is replaced.
  markStale() {
    this.node.classList.add("cc-stale");
  }

  async renderPanel(panel) {
    const panelType = Object.keys(panel)[0];
    if (panelType !== this.panelType) this.resetContent(panelType);
    const json = JSON.stringify(panel);
    this.node.classList.remove("cc-stale");
    // Redraw an identical figure only if a drag had frozen its axes.
    if (this.panel && json === this.panelJson && !this.wasFrozen) return;
    [this.panel, this.panelJson, this.wasFrozen] = [panel, json, Boolean(this.frozenRanges)];
    if (panelType === "figure") await this.drawFigure();
    else if (panelType === "table") this.renderTable();
    else this.body.innerHTML = panel.html;
  }

  resetContent(panelType) {
    if (this.plot) Plotly.purge(this.plot);
    this.panelType = panelType;
    this.plot = this.panel = null;
    this.body.replaceChildren();
    this.body.style.minHeight = "";
    this.toolbar.replaceChildren();
    const name = this.id.replaceAll(" ", "-");
    const addDownloadButton = (label, onclick) => {
      const button = createElement("button", "", this.toolbar, label);
      button.title = `Download as ${label}`;
      button.onclick = onclick;
    };
    if (panelType === "figure") {
      this.caption = createElement("p", "cc-caption", this.body);
      this.plot = createElement("div", "cc-plot", this.body);
      for (const format of ["svg", "png"]) addDownloadButton(format.toUpperCase(), () => this.exportImage(name, format));
      addDownloadButton("CSV", () => saveFile(`${name}.csv`, "\ufeff" + formatFigureCsv(this.panel.figure)));
    } else if (panelType === "table") {
      addDownloadButton("CSV", () => saveFile(`${name}.csv`, "\ufeff" + this.panel.table.csv));
      addDownloadButton("LaTeX", () => saveFile(`${name}.tex`, this.panel.table.tex));
    }
  }

  buildFigure(textColor, width) {
    const { data, layout } = JSON.parse(JSON.stringify(this.panel.figure).replaceAll('"currentColor"', `"${textColor}"`));
    for (const [axis, range] of Object.entries({ ...this.zoomRanges, ...this.frozenRanges })) {
      if (layout[axis]) Object.assign(layout[axis], { range: [...range], autorange: false });
    }
    layout.font.family = this.metrics.font;
    const minWidth = this.node.classList.contains("cc-fill") ? MIN_FILL_SUBPLOT_WIDTH : MIN_SUBPLOT_WIDTH;
    const rows = this.panel.figure.panels ? wrapSubplots(layout, this.panel.figure.panels, width, minWidth) : 0;
    thinTicks(layout, width);
    return { data, layout: { ...layout, ...this.getSize() }, minHeight: rows && rows * SUBPLOT_ROW_HEIGHT + 40 };
  }

  // Measuring forces a layout, so the result is cached between frames.
  measurePlot() {
    const { clientWidth, clientHeight, offsetLeft: left, offsetTop: top } = this.plot;
    const { color: textColor, fontFamily: font } = getComputedStyle(this.node);
    this.metrics = { width: Math.max(clientWidth, 120), height: Math.max(clientHeight, 120), left, top, textColor, font };
  }

  getSize() {
    return { width: this.metrics.width, height: this.metrics.height };
  }

  async drawFigure() {
    const plot = this.plot;
    const isFirstDraw = !plot.data;
    const caption = this.panel.figure.caption ?? "";
    if (isFirstDraw || caption || !this.caption.hidden) {
      this.caption.innerHTML = caption;
      this.caption.hidden = !caption;
      this.measurePlot();
    }
    const { data, layout, minHeight } = this.buildFigure(this.metrics.textColor, this.metrics.width);
    this.body.style.minHeight = minHeight ? `${minHeight}px` : "";
    await Plotly.react(plot, data, layout, { displayModeBar: false, showTips: false, doubleClick: false });
    if (plot !== this.plot) return;
    this.parentView.onDrawn?.(this);
    if (!isFirstDraw) return;
    plot.on("plotly_relayout", (change) => {
      for (const key of Object.keys(change).filter((key) => key.includes(".range"))) {
        const axis = key.split(".")[0];
        this.zoomRanges[axis] = [...plot.layout[axis].range];
      }
      this.parentView.onDrawn?.(this);
    });
    plot.on("plotly_doubleclick", () => {
      this.zoomRanges = {};
      this.drawFigure();
    });
    plot.on("plotly_click", ({ points }) => this.parentView.handleClick(points[0]?.customdata));
  }

  handleResize() {
    if (this.panelType === "table") this.wrapTableRows();
    const layout = this.plot?.layout;
    if (!layout || !this.plot.isConnected) return;
    this.measurePlot();
    const { width, height } = this.metrics;
    if (width !== layout.width || height !== layout.height) this.drawFigure();
  }

  // An exported figure is dark on white in any theme, because it is meant for a paper or a slide.
  exportImage(filename, format) {
    const axisCount = Object.keys(this.panel.figure.layout).filter((name) => name.startsWith("xaxis")).length;
    const isGrid = axisCount > 2 && !this.panel.figure.panels;
    const width = EXPORT_SIZE.width * (isGrid ? 2 : 1);
    const { data, layout, minHeight } = this.buildFigure("#1c1e21", width);
    const height = Math.max(minHeight, isGrid ? this.metrics.height : EXPORT_SIZE.height);
    Object.assign(layout, { paper_bgcolor: "white", width, height });
    Plotly.downloadImage({ data, layout }, { filename, format, scale: format === "png" ? 4 : 1, width, height });
  }

  renderTable() {
    if (this.panel.table.names?.length) (this.nameInputs ??= new NameInputs()).rebuildTable(() => this.buildTable());
    else this.buildTable();
  }

  buildTable() {
    const { columns, rows, clickCommands, names } = this.panel.table;
    const table = createElement("table");
    const headerRow = createElement("tr", "", createElement("thead", "", table));
    columns.forEach((name, column) => {
      const arrow = this.sortOrder?.column === column ? (this.sortOrder.sign > 0 ? " ▴" : " ▾") : "";
      createElement("th", "", headerRow, name + arrow).onclick = () => {
        this.sortOrder = { column, sign: this.sortOrder?.column === column ? -this.sortOrder.sign : 1 };
        this.renderTable();
      };
    });
    const indices = [...rows.keys()];
    if (this.sortOrder && this.sortOrder.column < columns.length) {
      const getSortKey = (index) => [rows[index][this.sortOrder.column]].flat().at(-1) ?? Infinity;
      indices.sort((a, b) => this.sortOrder.sign * ((getSortKey(a) > getSortKey(b)) - (getSortKey(a) < getSortKey(b))));
    }
    const body = createElement("tbody", "", table);
    for (const index of indices) {
      const row = createElement("tr", clickCommands[index] ? "cc-clickable" : "", body);
      row.onclick = () => this.parentView.handleClick(clickCommands[index]);
      rows[index].forEach((cell, column) => {
        const text = [cell].flat()[0];
        createElement("td", text.length > 28 ? "cc-prose" : "", row, text).dataset.column = columns[column];
      });
      if (names?.[index]) row.firstChild.replaceChildren(this.nameInputs.getInput(names[index]));
    }
    this.body.replaceChildren(table);
    this.wrapTableRows();
  }

  // Wrap the rows of a table that is too wide, because horizontal scrolling would clip numbers.
  wrapTableRows() {
    const table = this.body.querySelector("table");
    table?.classList.remove("cc-wrapped");
    table?.classList.toggle("cc-wrapped", table.offsetWidth > this.body.clientWidth + 1);
  }
}

class PageView {
  constructor(parent, onClick, onDrawn) {
    this.node = createElement("div", "cc-view", createElement("div", "cc-frame", parent));
    this.onDrawn = onDrawn;
    this.cells = new Map();
    // The text colour has a transition only so that a theme change fires this event.
    this.node.addEventListener("transitionend", (event) => event.target === this.node && this.redrawFigures());
    this.handleClick = (data) => data && onClick?.(data);
  }

  setCells(specs) {
    const json = JSON.stringify(specs);
    if (json === this.specsJson) return;
    this.specsJson = json;
    const ids = specs.map((spec) => spec.id);
    if (ids.join() !== [...this.cells.keys()].join()) {
      for (const [id, cell] of this.cells) {
        if (ids.includes(id)) continue;
        cell.resetContent();
        cell.node.remove();
      }
      this.cells = new Map(ids.map((id) => [id, this.cells.get(id) ?? new Cell(this, id)]));
      // Do not move retained cells, because that would blur a focused input inside them.
      this.cells.values().forEach(({ node }, n) => {
        if (this.node.children[n] !== node) this.node.insertBefore(node, this.node.children[n] ?? null);
      });
    }
    for (const spec of specs) this.cells.get(spec.id).applySpec(spec);
  }

  redrawFigures() {
    for (const cell of this.cells.values()) {
      if (!cell.plot) continue;
      cell.measurePlot();
      cell.drawFigure();
    }
  }
}

// Drag handles on a chart: the edges of the fit window, and a prior's centre and width.
// Each entry of a figure's `handles` has `x`, `y` (omitted for full height), optional `stops`, and its command in `command`.

function positionHandles(cell) {
  const specs = cell.panel.figure.handles ?? [];
  const { xaxis, yaxis } = cell.plot._fullLayout;
  const nodes = [...cell.body.querySelectorAll(".cc-handle")];
  for (const unused of nodes.slice(specs.length)) if (unused !== cell.activeHandle) unused.hidden = true;
  for (const [index, spec] of specs.entries()) {
    const node = nodes[index] ?? createElement("div", "cc-handle", cell.body);
    const x = xaxis.d2p(spec.x);
    const isFullHeight = spec.y === undefined;
    node.title = node.ariaLabel = spec.label;
    node.classList.toggle("cc-edge", isFullHeight);
    node.onpointerdown = (event) => event.button === 0 && startHandleDrag(cell, node, spec, event);
    if (node === cell.activeHandle) continue;
    node.hidden = !(x > -1 && x < xaxis._length + 1);
    node.style.left = `${cell.metrics.left + xaxis._offset + x}px`;
    node.style.top = `${cell.metrics.top + yaxis._offset + (isFullHeight ? 0 : yaxis.d2p(spec.y))}px`;
    node.style.height = isFullHeight ? `${yaxis._length}px` : "";
  }
}

function startHandleDrag(cell, node, spec, startEvent) {
  const { xaxis, yaxis } = cell.plot._fullLayout;
  const startPixel = xaxis.d2p(spec.x);
  const axisLeft = cell.metrics.left + xaxis._offset;
  // Freeze the axis ranges during the drag.
  cell.frozenRanges = { xaxis: [...xaxis.range], yaxis: [...yaxis.range] };
  cell.activeHandle = node;
  document.activeElement?.blur();
  startEvent.preventDefault();
  const getCommand = (event) => {
    const x = xaxis.p2d(startPixel + event.clientX - startEvent.clientX);
    const to = spec.stops ? findNearest(spec.stops, x) : Math.max(x, spec.min ?? -Infinity);
    node.style.left = `${axisLeft + xaxis.d2p(to)}px`;
    return to === spec.x || event.clientX === startEvent.clientX ? null : { ...spec.command, to };
  };
  trackDrag(node, startEvent, getCommand, () => (cell.frozenRanges = cell.activeHandle = null));
}

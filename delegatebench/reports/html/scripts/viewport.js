// The camera, and the gestures that move it.

const MARGIN = 22;
const MOST_SCALE = 2;
const CLICK_SLACK = 5;

class Camera {
  centre = { x: 0, y: 0 };
  extent = { width: 1, height: 1 };
  frame = { width: 1, height: 1 };
  scale = 1;

  constructor(onMove) {
    this.onMove = onMove;
  }

  /** The frame without its margins. */
  get room() {
    const inner = (length) => Math.max(length - 2 * MARGIN, 1);
    return { width: inner(this.frame.width), height: inner(this.frame.height) };
  }

  get leastScale() {
    return Math.min(this.room.width / this.extent.width, this.room.height / this.extent.height, 1);
  }

  /** A very wide graph keeps its height while it narrows, or its overview would be a line. */
  get scaleY() {
    return Math.max(this.scale, Math.min(this.room.height / this.extent.height, READABLE_SCALE));
  }

  toScreen({ x, y }) {
    const { centre, frame } = this;
    return [(x - centre.x) * this.scale + frame.width / 2, (y - centre.y) * this.scaleY + frame.height / 2];
  }

  /** Never past the graph's edges, so that it cannot be lost. */
  moveTo({ x, y }, scale = this.scale) {
    this.scale = clamp(scale, this.leastScale, MOST_SCALE);
    const within = (at, length, seen) => (seen >= length ? length / 2 : clamp(at, seen / 2, length - seen / 2));
    this.centre = {
      x: within(x, this.extent.width, this.room.width / this.scale),
      y: within(y, this.extent.height, this.room.height / this.scaleY),
    };
    this.onMove();
  }

  pan(dx, dy) {
    this.moveTo({ x: this.centre.x - dx / this.scale, y: this.centre.y - dy / this.scaleY });
  }

  zoom(factor, [x, y] = [this.frame.width / 2, this.frame.height / 2]) {
    const [dx, dy] = [x - this.frame.width / 2, y - this.frame.height / 2];
    const anchor = { x: this.centre.x + dx / this.scale, y: this.centre.y + dy / this.scaleY };
    this.scale = clamp(this.scale * factor, this.leastScale, MOST_SCALE);
    this.moveTo({ x: anchor.x - dx / this.scale, y: anchor.y - dy / this.scaleY });
  }

  /** The node keeps its place on the screen, or comes into view. */
  zoomOn(node, factor) {
    this.zoom(factor, this.toScreen(node));
    if (!this.shows(node)) this.moveTo(node);
  }

  fit() {
    this.moveTo(this.centre, 0);
  }

  frameNodes(nodes) {
    const span = (axis) =>
      nodes.reduce(([low, high], node) => [Math.min(low, node[axis]), Math.max(high, node[axis])], [Infinity, 0]);
    const [[left, right], [top, bottom]] = [span("x"), span("y")];
    const { width, height } = this.room;
    const scale = Math.min(width / (right - left + PITCH.x), height / (bottom - top + PITCH.y), 0.9);
    this.moveTo({ x: (left + right) / 2, y: (top + bottom) / 2 }, scale);
  }

  shows(node) {
    const [x, y] = this.toScreen(node);
    const isInside = (at, size, length) => at >= size / 2 && at <= length - size / 2;
    return isInside(x, BOX.width * this.scale, this.frame.width) && isInside(y, BOX.height * this.scale, this.frame.height);
  }

  /** Moves only if the node cannot be read where it is. */
  reveal(node) {
    if (this.scale < READABLE_SCALE) this.moveTo(node, 0.9);
    else if (!this.shows(node)) this.moveTo(node);
  }

  nearest(nodes, [x, y]) {
    let [best, least] = [null, 2 * CLICK_SLACK];
    for (const node of nodes) {
      const [nodeX, nodeY] = this.toScreen(node);
      const distance = Math.hypot(
        Math.max(Math.abs(nodeX - x) - (BOX.width * this.scale) / 2, 0),
        Math.max(Math.abs(nodeY - y) - (BOX.height * this.scaleY) / 2, 0),
      );
      if (distance < least) [best, least] = [node, distance];
    }
    return best;
  }
}

function followGestures(element, camera, onClick) {
  const pointers = new Map();
  let travelled = 0;
  const position = (event) => {
    const { left, top } = element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, position(event));
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), position(event)];
    if (!before) return;
    const [, other] = [...pointers].find(([id]) => id !== event.pointerId) ?? [];
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    pointers.set(event.pointerId, now);
    travelled += distance(before, now);
    if (other) camera.zoom(distance(now, other) / Math.max(distance(before, other), 1), other);
    else camera.pan(now[0] - before[0], now[1] - before[1]);
  });
  element.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled < CLICK_SLACK) onClick(position(event));
  });
  element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  element.addEventListener("dblclick", (event) => camera.zoom(2, position(event)));
  // A plain wheel is left to scroll the page.
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    camera.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), position(event));
  };
  element.addEventListener("wheel", onWheel, { passive: false });
}

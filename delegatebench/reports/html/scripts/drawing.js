// Draws what is in view. From near, each node is an element; from afar, all nodes of one colour are one path.

const READABLE_SCALE = 0.3;
const CAPTION_SCALE = 0.68; // Below it a box holds only its op, in letters that do not shrink.
const BRIEF_FONT = { size: 9.5, advance: 5.8 };
const FLAG_ADVANCE = 6.4;
const STATUS_MARKS = { delegated: "✓", fails: "!", unsupported: "✕", dropped: "↓", blocked: "■", excluded: "−", unknown: "?" };

/** `scene` has the nodes, the selected one, the highlighted ones, `colour(node)`, a class name, and `figure(node)`. */
function draw(element, scene, camera) {
  const { width, height } = camera.frame;
  const isNear = camera.scale >= READABLE_SCALE;
  const box = { width: BOX.width * camera.scale, height: BOX.height * (isNear ? camera.scale : camera.scaleY) };
  const crosses = ([x1, y1], [x2, y2]) =>
    Math.max(x1, x2) > -box.width && Math.min(x1, x2) < width + box.width &&
    Math.max(y1, y2) > -box.height && Math.min(y1, y2) < height + box.height;
  const edges = { plain: "", selected: "" };
  const visible = [];
  for (const node of scene.nodes) {
    const at = camera.toScreen(node);
    if (crosses(at, at)) visible.push(node);
    for (const producer of node.producers) {
      if (!crosses(camera.toScreen(producer), at)) continue;
      const kind = node === scene.selected || producer === scene.selected ? "selected" : "plain";
      edges[kind] += edgePath(producer, node, camera, box, isNear);
    }
  }
  element.classList.toggle("far", !isNear);
  fill(
    element,
    svg("path", { class: "edges", d: edges.plain }),
    svg("path", { class: "edges selected", d: edges.selected }),
    isNear ? visible.map((node) => nodeElement(node, scene, camera)) : blocks(visible, scene, camera, box),
    visible.filter((node) => node === scene.selected).map((node) => ring(node, "selected", camera, box)),
    visible.filter((node) => node.marks.length).map((node) => marking(node, camera, box, isNear)),
  );
}

const point = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const isFaded = (node, scene) => Boolean(scene.highlighted) && !scene.highlighted.has(node);

function edgePath(from, to, camera, box, isNear) {
  const [x1, fromY] = camera.toScreen(from);
  const [x2, toY] = camera.toScreen(to);
  const [y1, y2] = [fromY + box.height / 2, toY - box.height / 2];
  const gap = (PITCH.y * camera.scaleY - box.height) / 2;
  const tip = 3.5 * camera.scale;
  const arrow = isNear ? `m${-tip} ${-tip}l${tip} ${tip}l${tip} ${-tip}` : "";
  if (from.column === to.column && to.rank === from.rank + 1) {
    const bend = isNear ? `C${point(x1, y1 + gap)} ${point(x2, y2 - 1.5 * gap)} ` : "L";
    return `M${point(x1, y1)}${bend}${point(x2, y2)}${arrow}`;
  }
  // A longer edge keeps to the lanes between the boxes. Edges of different lengths keep apart there.
  const spread = ((to.rank - from.rank) % 4) * 4 - 6;
  const laneX =
    from.column === to.column
      ? from.x + (to.x < from.x ? -PITCH.x : PITCH.x) / 2 + spread
      : to.column.left - COLUMN_GAP / 2 + spread;
  const [lane] = camera.toScreen({ x: laneX, y: 0 });
  const [out, back] = [y1 + 0.7 * gap, y2 - 1.2 * gap];
  const corners = [[x1, y1], [x1, out], [lane, out], [lane, back], [x2, back], [x2, y2]];
  return `M${corners.map((corner) => point(...corner)).join("L")}${arrow}`;
}

function nodeElement(node, scene, camera) {
  const [x, y] = camera.toScreen(node);
  const isLeft = Boolean(node.status) && node.status !== "delegated";
  const classes = ["node", scene.colour(node), isLeft && "left", isFaded(node, scene) && "faded"];
  const corner = point(x - (BOX.width * camera.scale) / 2, y - (BOX.height * camera.scale) / 2);
  const transform = `translate(${corner}) scale(${camera.scale})`;
  return svg(
    "g",
    { class: classes.filter(Boolean).join(" "), transform, "data-index": node.index },
    svg("title", {}, `#${node.index} ${node.op} ${node.path ?? node.name}`),
    svg("rect", { ...BOX, rx: isLeft ? 1 : 8 }),
    camera.scale < CAPTION_SCALE ? briefLabel(node, isLeft, camera.scale) : fullLabel(node, isLeft, scene.figure(node)),
  );
}

function briefLabel(node, isLeft, scale) {
  const text = isLeft ? `${STATUS_MARKS[node.status]} ${node.op}` : node.op;
  const place = { x: BOX.width / 2, y: BOX.height / 2, "font-size": BRIEF_FONT.size / scale };
  return svg("text", { class: "brief", ...place }, cut(text, Math.floor((BOX.width * scale - 3) / BRIEF_FONT.advance)));
}

function fullLabel(node, isLeft, figure) {
  const caption = `#${node.index} ${figure ?? [isLeft && node.status, node.runner].filter(Boolean).join(" → ")}`;
  return [
    svg("text", { class: "op", x: 9, y: 16 }, cut(node.op, 19)),
    svg("text", { class: "caption", x: 9, y: 30 }, cut(caption, figure ? 28 : 30)),
    node.status && svg("text", { class: `mark ${node.status}`, x: BOX.width - 7, y: 16 }, STATUS_MARKS[node.status]),
  ];
}

/** Nodes that were left behind are taller, and drawn last, so that one among thousands still shows. */
function blocks(nodes, scene, camera, box) {
  const isTall = (node) => node.status !== "delegated";
  const weight = (node) => (isFaded(node, scene) ? 0 : 2) + isTall(node);
  const ordered = [...nodes].sort((a, b) => weight(a) - weight(b));
  const groups = grouped(ordered, (node) => `${scene.colour(node)}${isFaded(node, scene) ? " faded" : ""}`);
  return [...groups].map(([classes, members]) => {
    const outlines = members.map((node) => {
      const [x, y] = camera.toScreen(node);
      const width = Math.max(box.width, scene.highlighted?.has(node) ? 4 : 1.5);
      const height = Math.max(box.height * (isTall(node) ? 1.1 : 0.6), 2);
      return `M${point(x - width / 2, y - height / 2)}h${width.toFixed(1)}v${height.toFixed(1)}h-${width.toFixed(1)}z`;
    });
    return svg("path", { class: `blocks ${classes}`, d: outlines.join("") });
  });
}

function ring(node, kind, camera, box, margin = 3) {
  const [x, y] = camera.toScreen(node);
  const [width, height] = [box.width + 2 * margin, box.height + 2 * margin];
  return svg("rect", { class: `ring ${kind}`, x: x - width / 2, y: y - height / 2, width, height, rx: 6 });
}

/** From afar, flags would cover each other, so only the rings show. */
function marking(node, camera, box, isNear) {
  const { kind, flag: words } = node.marks[0];
  const [x, y] = camera.toScreen(node);
  const width = 14 + FLAG_ADVANCE * words.length;
  const transform = `translate(${point(x + box.width / 2 + 6 - width, y - box.height / 2 - 15)})`;
  const flag = [svg("rect", { width, height: 16, rx: 3 }), svg("text", { x: width / 2, y: 12 }, words)];
  const hasFlag = camera.scale >= CAPTION_SCALE;
  return [ring(node, `marked ${kind}`, camera, box, isNear ? 6 : 3), hasFlag && svg("g", { class: `flag ${kind}`, transform }, flag)];
}

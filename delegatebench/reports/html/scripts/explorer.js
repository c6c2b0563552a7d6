// What is chosen, selected and highlighted, and the controls that change it.

const HEAT_STEPS = [[0.2, "20% or more"], [0.05, "5% to 20%"], [0.01, "1% to 5%"], [0, "under 1%"]];

const MOST_CALLERS = 4;
const ZOOM_STEP = 1.6;

const graph = byId("graph");
const scene = {
  nodes: [],
  selected: null,
  highlighted: null,
  colour: (node) => colouring().of(node)[0],
  figure: (node) => colouring().figure?.(node)?.text,
};
const camera = new Camera(redraw);
let result, plan, subgraph, nodesByIndex, ranks;
// The highlighted nodes of every subgraph, each as its subgraph and its index. As a function, it outlives a change of plan.
let highlight = null;
let places = null;
let isDrawPending = false;

/** Each gives a node's class name, and its words in the legend. */
const COLOURINGS = {
  runner: {
    of: (node) =>
      node.status === "fails" ? ["fails", "fails later"] : [role(node.runner, plan), node.runner ?? "not run"],
  },
  status: { of: ({ status }) => [status, `${STATUS_MARKS[status]} ${status}`] },
  time: byFigure("Time", "no time of its own"),
  error: byFigure("Error", "not paired"),
  cycles: byFigure("Cycles", "no cycles of its own"),
};
const colouring = () => COLOURINGS[byId("colouring").value];

function byFigure(title, without) {
  const source = () => result.figures.find((each) => each.title === title);
  const figure = (node) => node.figures.find((each) => each.source === source());
  return {
    source,
    figure,
    of(node) {
      const step = HEAT_STEPS.findIndex(([floor]) => figure(node)?.share >= floor);
      return step < 0 ? ["untimed", without] : [`heat-${step}`, HEAT_STEPS[step][1]];
    },
    note: () => `${source().meaning} (${source().origin}).`,
  };
}

function redraw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    draw(graph, scene, camera);
  });
}

function offer(id, labels, chosen) {
  fill(byId(id), labels.map((label) => html("option", {}, label)));
  Object.assign(byId(id), { selectedIndex: chosen, hidden: labels.length < 2 });
}

function chooseResult(position) {
  const place = result?.twin === position && placeInTwin();
  result = data.results[position];
  byId("result").selectedIndex = position;
  for (const part of document.querySelectorAll("[data-result]")) part.hidden = +part.dataset.result !== position;
  for (const link of document.querySelectorAll("[data-choose]:not([data-nodes])")) {
    link.ariaCurrent = String(+link.dataset.choose === position);
  }
  document.querySelector(".workspace").hidden = byId("keys").hidden = !result.plans.length;
  // What really happened comes before what was predicted.
  offer("plan", result.plans.map(({ source }) => `${source} placement`), result.plans.length - 1);
  if (!result.plans.length) {
    offer("subgraph", [], 0);
    fill(byId("callers"));
    fill(byId("origin"), "This result has no nodes to draw.");
    return;
  }
  choosePlan();
  if (place) {
    keepPlace(place);
  } else if (result.marks.length) {
    goTo(result.marks[0]);
    if (scene.selected && camera.scale < CAPTION_SCALE) camera.moveTo(scene.selected, 0.9);
  }
}

/** The selected node, or else the one in the middle of the frame, as the other side of a change has it. */
function placeInTwin() {
  const away = (node) => Math.hypot(node.x - camera.centre.x, node.y - camera.centre.y);
  const node = scene.selected ?? scene.nodes.reduce((best, other) => (away(other) < away(best) ? other : best), scene.nodes[0]);
  const twin = node && counterpartOf(result, placeOf(node));
  return twin && { twin, isSelected: Boolean(scene.selected), scale: camera.scale };
}

function keepPlace({ twin: [owner, index], isSelected, scale }) {
  if (owner !== subgraph.index) showSubgraph(owner);
  const node = scene.nodes.find((each) => each.index >= index) ?? scene.nodes.at(-1);
  if (node) camera.moveTo(node, scale);
  select(isSelected ? node : null, { isStill: true });
}

function goTo([owner, index]) {
  if (owner !== subgraph.index) showSubgraph(owner);
  select(nodesByIndex.get(index) ?? null);
}

function subgraphLink(wanted) {
  const name = shared(plan.subgraphs).find(({ index }) => index === wanted)?.name;
  const click = () => {
    showSubgraph(wanted);
    graph.focus({ preventScroll: true });
  };
  return html("button", { class: "link", click }, `subgraph ${wanted}${name ? `: ${name}` : ""}`);
}

function showCallers() {
  const callers = callersOf(plan, subgraph).slice(0, MOST_CALLERS);
  const link = (place) => html("button", { class: "link", click: () => goTo(place) }, `#${place[1]} of subgraph ${place[0]}`);
  fill(byId("callers"), callers.length > 0 && ["Called by", callers.map(link)]);
}

function showSubgraph(wanted) {
  const position = shared(plan.subgraphs).findIndex(({ index }) => index === wanted);
  if (position >= 0) chooseSubgraph(position);
}

function choosePlan() {
  const before = { plan, subgraph };
  plan = result.plans[byId("plan").selectedIndex];
  fill(byId("origin"), html("span", { class: `badge ${plan.source}` }, plan.source), " ", plan.note);
  for (const option of byId("colouring").options) {
    const { source } = COLOURINGS[option.value];
    option.hidden = option.disabled = source ? !source() : option.value === "status" && plan.backend === "cpu";
  }
  if (!before.plan && COLOURINGS.error.source()) byId("colouring").value = "error";
  if (byId("colouring").selectedOptions[0].disabled) byId("colouring").selectedIndex = 0;
  const subgraphs = shared(plan.subgraphs);
  const label = ({ index, name, standings, counted: isCounted }) =>
    `Subgraph ${index}${name && `: ${name}`} (${counted(shared(standings).length, "node")}` +
    `${isCounted ? "" : ", not in the coverage"})`;
  const kept = subgraphs.findIndex((other) => isSameGraph(other, before.subgraph) && plan.entry === before.plan.entry);
  offer("subgraph", subgraphs.map(label), kept < 0 ? subgraphs.findIndex(({ index }) => index === plan.entry) : kept);
  highlight = searchHighlight();
  chooseSubgraph(byId("subgraph").selectedIndex, { isNewPlan: true });
}

const isSameGraph = (one, other) => one.structure === other?.structure && one.index === other.index;

/** Between delegates of one model the camera and the selection stay, so that a node can be followed. */
function chooseSubgraph(position, { isNewPlan = false } = {}) {
  const chosen = shared(plan.subgraphs)[position];
  const isSame = isSameGraph(chosen, subgraph);
  const pressed = !isNewPlan && document.querySelector("#advice [aria-pressed=true], #reasons [aria-pressed=true]");
  subgraph = chosen;
  byId("subgraph").selectedIndex = position;
  nodesByIndex = nodesOf(result, plan, subgraph);
  scene.nodes = [...nodesByIndex.values()];
  showLegend();
  showCallers();
  arrange();
  if (!isSame) camera.fit();
  const lists = planLists(plan, subgraph, toggle);
  if (pressed) {
    byId("partitions")?.remove();
    byId("lists").append(lists.at(-1) ?? "");
  } else {
    fill(byId("lists"), lists);
  }
  showHighlight();
  select((isSame && nodesByIndex.get(scene.selected?.index)) || null, { isStill: true });
}

function arrange() {
  camera.frame = { width: graph.clientWidth, height: graph.clientHeight };
  ({ ranks, ...camera.extent } = layOut(scene.nodes, camera.room));
}

const placeOf = (node) => [subgraph.index, node.index];

function legendKey(colour, words, amount, chosen) {
  const click = ({ currentTarget }) => press(currentTarget, chosen);
  const figure = html("span", { class: "dim" }, amount.toLocaleString("en"));
  return html("button", { "aria-pressed": false, click }, swatch(colour), `${words} `, figure);
}

function showLegend() {
  const groups = grouped(scene.nodes, (node) => colouring().of(node).join("\n"));
  const keys = [...groups].sort().map(([key, members]) => {
    const [colour, words] = key.split("\n");
    const matching = () => scene.nodes.filter((node) => colouring().of(node)[1] === words).map(placeOf);
    return legendKey(colour, words, members.length, matching);
  });
  for (const [kind, marks] of grouped(result.marks, (mark) => mark[4])) {
    const marked = [...new Map(marks.map(([owner, index]) => [`${owner} ${index}`, [owner, index]])).values()];
    keys.push(legendKey(`marked ${kind}`, kind, marked.length, () => marked));
  }
  const folded = subgraph.folded > 0 && `Not drawn: ${counted(subgraph.folded, "node")} that only unpack constants.`;
  const notes = [colouring().note?.(), folded].filter(Boolean);
  fill(byId("legend"), keys, notes.map((note) => html("span", { class: "dim" }, note)));
}

function select(node, { isStill = false } = {}) {
  const hadFocus = byId("node").contains(document.activeElement);
  scene.selected = node;
  fill(byId("node"), node && nodeDetails(node, choose, subgraphLink));
  if (hadFocus) graph.focus({ preventScroll: true });
  if (node) byId("panel").scrollTop = 0;
  if (node && !isStill) camera.reveal(node);
  showMatchCount();
  redraw();
}

function showHighlight() {
  places = highlight?.();
  const own = places?.filter(([owner]) => owner === subgraph.index).map(([, index]) => nodesByIndex.get(index));
  scene.highlighted = own ? new Set(own.filter(Boolean)) : null;
  showMatchCount();
  redraw();
}

const selectedAmong = (some) => some.findIndex(([owner, index]) => owner === subgraph.index && index === scene.selected?.index);

function showMatchCount() {
  byId("matches").hidden = !places;
  if (!places) return;
  const position = selectedAmong(places) + 1;
  const owners = new Set(places.map(([owner]) => owner)).size;
  const spread = owners > 1 ? ` in ${owners} subgraphs` : "";
  byId("match-count").value = `${position ? `${position} of ` : ""}${counted(places.length, "node")}${spread}`;
}

/** If the open subgraph has none of the nodes, the first that has any opens. */
function setHighlight(chosen, button) {
  for (const other of document.querySelectorAll("[aria-pressed=true]")) other.ariaPressed = "false";
  if (button) button.ariaPressed = "true";
  highlight = chosen;
  showHighlight();
  if (places?.length && !scene.highlighted.size) showSubgraph(places[0][0]);
  if (!scene.highlighted?.size) return;
  camera.frameNodes([...scene.highlighted]);
  bringGraphIntoView();
}

function press(button, chosen) {
  byId("search").value = "";
  if (button?.ariaPressed === "true") setHighlight(null);
  else setHighlight(chosen, button);
}

function toggle(button, runs) {
  const members = runs.flatMap(([owner, first, last]) =>
    Array.from({ length: last - first + 1 }, (_, offset) => [owner, first + offset]),
  );
  press(button, members.length ? () => members : null);
}

function searchHighlight() {
  const query = byId("search").value.trim().toLowerCase();
  return query ? () => search(plan, query) : null;
}

/** Through the highlighted nodes, from those of the open subgraph on, or else through all of its nodes. */
function step(direction) {
  const all = places ?? scene.nodes.map(placeOf);
  const isHere = ([owner]) => owner === subgraph.index;
  const position = selectedAmong(all);
  const start = direction > 0 ? Math.max(all.findIndex(isHere), 0) : all.findLastIndex(isHere);
  if (all.length) goTo(all.at(position < 0 ? start : (position + direction) % all.length));
  bringGraphIntoView();
}

const zoom = (factor) => (scene.selected ? camera.zoomOn(scene.selected, factor) : camera.zoom(factor));

function walk(neighbour) {
  const next = scene.selected ? neighbour(scene.selected) : scene.nodes[0];
  if (next) select(next);
}

const closest = (node, others) =>
  others.reduce((best, other) => (Math.abs(other.rank - node.rank) < Math.abs(best.rank - node.rank) ? other : best), others[0]);
const beside = (node, offset) => ranks[node.rank][ranks[node.rank].indexOf(node) + offset];

const KEYS = {
  ArrowDown: () => walk((node) => closest(node, node.consumers)),
  ArrowUp: () => walk((node) => closest(node, node.producers)),
  ArrowLeft: () => walk((node) => beside(node, -1)),
  ArrowRight: () => walk((node) => beside(node, 1)),
  n: () => step(1),
  p: () => step(-1),
  "+": () => zoom(ZOOM_STEP),
  "=": () => zoom(ZOOM_STEP),
  "-": () => zoom(1 / ZOOM_STEP),
  0: () => camera.fit(),
  "/": () => byId("search").focus(),
  Escape: () => (scene.selected ? select(null) : press(null, null)),
};

/** Keys work anywhere on the page, but for those that scroll it or that are being typed into the search. */
function onKey(event) {
  const { key, target } = event;
  if (!Object.hasOwn(KEYS, key) || event.ctrlKey || event.metaKey || event.altKey || !result.plans.length) return;
  if (key.startsWith("Arrow") && target !== graph) return;
  if (target === byId("search") && key !== "Escape") return;
  event.preventDefault();
  if (target === byId("search")) {
    press(null, null);
    graph.focus({ preventScroll: true });
    return;
  }
  KEYS[key]();
  if (key !== "Escape") bringGraphIntoView();
}

/** All of it, and on a phone the start of the panel below it. */
function bringGraphIntoView() {
  const workspace = document.querySelector(".workspace");
  workspace.scrollIntoView({ block: workspace.offsetHeight > innerHeight ? "start" : "nearest" });
}

function choose(node) {
  select(node);
  if (node) bringGraphIntoView();
}

/** A link in the summary names a result, and may name some of its nodes. */
function follow(event) {
  const link = event.target.closest("[data-choose]");
  if (!link) return;
  event.preventDefault();
  if (result !== data.results[link.dataset.choose]) chooseResult(+link.dataset.choose);
  const runs = JSON.parse(link.dataset.nodes ?? "[]");
  if (runs.length) {
    select(null);
    toggle(null, runs);
    step(1);
    if (places.length === 1) setHighlight(null);
  }
  graph.focus({ preventScroll: true });
  byId("explorer").scrollIntoView();
  bringGraphIntoView();
}

function connectControls() {
  const on = (id, event, handler) => byId(id).addEventListener(event, handler);
  const buttons = { previous: "p", next: "n", "zoom-in": "+", "zoom-out": "-", fit: "0" };
  for (const [id, key] of Object.entries(buttons)) on(id, "click", KEYS[key]);
  on("clear", "click", () => press(null, null));
  on("result", "change", ({ target }) => {
    chooseResult(target.selectedIndex);
    byId("explorer").scrollIntoView({ block: "nearest" });
  });
  on("plan", "change", choosePlan);
  on("subgraph", "change", ({ target }) => chooseSubgraph(target.selectedIndex));
  on("colouring", "change", () => {
    press(null, null);
    showLegend();
  });
  on("search", "input", () => setHighlight(searchHighlight()));
  on("search", "keydown", ({ key, shiftKey }) => key === "Enter" && step(shiftKey ? -1 : 1));
  document.addEventListener("keydown", onKey);
  followGestures(graph, camera, (position) => choose(camera.nearest(scene.nodes, position)));
  document.addEventListener("click", follow);
  new ResizeObserver(resized).observe(graph);
}

/** Only a new width lays the graph out again: the height also changes when the bars around it wrap. */
function resized() {
  if (!graph.clientWidth) return;
  if (graph.clientWidth === camera.frame.width) {
    camera.frame.height = graph.clientHeight;
    camera.moveTo(camera.centre);
    return;
  }
  arrange();
  camera.fit();
  if (scene.selected) camera.reveal(scene.selected);
}

connectControls();
chooseResult(data.start);

// The text beside the graph: the selected node, the advice, the reasons and the partitions.

const MOST_LINKS = 12;
const LIST_STEP = 30;

const statusBadge = (status) => html("span", { class: `badge ${status}` }, `${STATUS_MARKS[status]} ${status}`);
const fixLine = (fix) => shared(fix) && html("span", { class: "fix" }, html("b", {}, "Fix: "), shared(fix));
const swatch = (colour) => html("i", { class: `swatch ${colour}` });

function nodeDetails(node, select, subgraphLink) {
  const links = (nodes) =>
    nodes.length > 0 && [
      nodes
        .slice(0, MOST_LINKS)
        .map((other) => html("button", { class: "link", click: () => select(other) }, `#${other.index} ${other.op}`)),
      nodes.length > MOST_LINKS && `and ${nodes.length - MOST_LINKS} more`,
    ];
  const figure = ({ source, members, text }) => [
    source.title,
    [
      text,
      members.length > 1 && `, for ${counted(members.length, "node")} together`,
      html("div", { class: "dim" }, source.origin),
    ],
  ];
  const facts = [
    ["Runs on", node.runner && `${node.runner}, in partition ${node.partition}`],
    ["Output", node.output],
    ["MACs", node.macs],
    ...node.figures.map(figure),
    ["Calls", node.calls.length > 0 && node.calls.map(subgraphLink)],
    ["Reads", links(node.producers)],
    ["Feeds", links(node.consumers)],
  ];
  const name = html("code", { class: "name" }, node.name);
  const reason = ({ rule, message, fix }) =>
    html("div", { class: "reason" }, html("span", {}, shared(message)), fixLine(fix), html("code", {}, shared(rule)));
  return [
    html(
      "div",
      { class: "title" },
      html("h3", {}, `#${node.index} ${node.op}`),
      node.status && statusBadge(node.status),
      html("button", { class: "close", "aria-label": "Close", click: () => select(null) }, "×"),
    ),
    node.path ? html("b", {}, node.path) : name,
    node.marks.map(({ text, kind }) => html("p", { class: `marked ${kind}` }, text)),
    node.reasons.map(reason),
    html(
      "dl",
      { class: "facts" },
      facts.filter(([, value]) => value).map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]),
    ),
    node.path && html("details", {}, html("summary", { class: "dim" }, "Whole name"), name),
  ];
}

/** Each entry is a button; `toggle` gets it and its nodes. */
function planLists(plan, subgraph, toggle) {
  const entry = (runs, ...content) =>
    html("button", { class: "entry", "aria-pressed": false, click: (event) => toggle(event.currentTarget, runs) }, content);
  const advice = ({ title, fix, setting, nodes }) =>
    entry(nodes, html("b", {}, shared(title)), html("span", {}, shared(fix)), setting && html("code", {}, `--set ${setting}`));
  const advised = new Set(shared(plan.advice).map(({ fix }) => fix));
  const group = ({ title, status, rule, message, fix, nodes }) =>
    entry(
      nodes,
      html("span", {}, html("b", {}, shared(title)), " ", statusBadge(status)),
      html("span", {}, shared(message)),
      !advised.has(fix) && fixLine(fix),
      html("code", {}, shared(rule)),
    );
  const partition = ({ runner, range, figures, nodes }, at) =>
    entry(
      nodes,
      html("span", {}, swatch(role(runner, plan)), html("b", {}, `${at + 1}. ${runner}`), ` · ${range}`),
      html("span", { class: "dim" }, figures),
    );
  return [
    list("advice", "Advice", "predicted by partitioning again", shared(plan.advice), advice),
    list("reasons", "Left behind", "", shared(plan.groups), group),
    list("partitions", "Partitions", "in execution order", shared(subgraph.partitions), partition),
  ];
}

function list(id, title, note, items, render) {
  if (!items.length) return null;
  const heading = html("summary", {}, html("h3", {}, title, " ", html("span", { class: "dim" }, note)));
  const more = html("button", { class: "link", click: () => extend().focus() });
  const section = html("details", { id, open: "" }, heading, more);
  let shown = 0;
  function extend() {
    const entries = items.slice(shown, shown + LIST_STEP).map((item, at) => render(item, shown + at));
    shown += entries.length;
    more.before(...entries);
    more.textContent = `${items.length - shown} more`;
    more.hidden = shown === items.length;
    return entries[0];
  }
  extend();
  return section;
}

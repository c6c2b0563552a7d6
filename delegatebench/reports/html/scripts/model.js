// Unpacks the embedded data. A number where a text or a list belongs is its position in `shared`.

const data = JSON.parse(byId("data").textContent);
const shared = (position) => data.shared[position];

const columnOf = (subgraph, name) => shared(shared(subgraph.structure)[name]);

function role(runner, plan) {
  if (!runner || runner === "cpu") return "cpu";
  return runner === plan.backend ? "delegate" : "fallback";
}

/** The indices that `runs`, each a subgraph with a first and a last index, name in one subgraph. */
function* indicesIn(runs, subgraph) {
  for (const [owner, first, last] of runs) {
    for (let index = first; owner === subgraph.index && index <= last; index++) yield index;
  }
}

/** A subgraph's nodes by index, linked to each other. Without a delegate, a node has no status. */
function nodesOf(result, plan, subgraph) {
  const column = (name) => columnOf(subgraph, name);
  const nodes = new Map();
  column("index").forEach((index, at) => {
    nodes.set(index, {
      index,
      name: column("name")[at],
      op: shared(column("op")[at]),
      output: shared(column("output")[at]),
      macs: shared(column("macs")[at]),
      ...(plan.backend === "cpu" ? { reasons: [] } : shared(shared(subgraph.standings)[at])),
      path: column("path")[at],
      calls: column("calls")[at] ?? [],
      marks: [],
      consumers: [],
      figures: [],
    });
  });
  column("index").forEach((index, at) => {
    const node = nodes.get(index);
    node.producers = column("producers")[at].map((producer) => nodes.get(producer));
    for (const producer of node.producers) producer.consumers.push(node);
  });
  shared(subgraph.partitions).forEach(({ runner, nodes: runs }, at) => {
    for (const index of indicesIn(runs, subgraph)) Object.assign(nodes.get(index), { runner, partition: at + 1 });
  });
  for (const [owner, index, flag, text, kind] of result.marks) {
    if (owner === subgraph.index) nodes.get(index)?.marks.push({ flag: shared(flag), text: shared(text), kind });
  }
  for (const source of result.figures) {
    for (const [owner, members, share, text] of source.rows) {
      if (owner !== subgraph.index) continue;
      for (const index of members) nodes.get(index)?.figures.push({ source, members, share, text });
    }
  }
  return nodes;
}

/** The nodes of every subgraph that pass `test(column, at)`, each as its subgraph and its index. */
function placesOf(plan, test) {
  return shared(plan.subgraphs).flatMap((subgraph) => {
    const column = (name) => columnOf(subgraph, name);
    return column("index").flatMap((index, at) => (test(column, at) ? [[subgraph.index, index]] : []));
  });
}

/** Where a node of one result is in its twin, the same model before or after a change; or else the next one is. */
function counterpartOf(result, [owner, index]) {
  const own = shared(result.counterparts).filter(([other]) => other === owner);
  return (own.find(([, other]) => other >= index) ?? own.at(-1))?.slice(2);
}

const callersOf = (plan, subgraph) => placesOf(plan, (column, at) => column("calls")[at]?.includes(subgraph.index));

/** A number, with or without "#", is a node's index if there is such a node; anything else is part of a name or op. */
function search(plan, query) {
  const index = /^#?\d+$/.test(query) ? Number(query.replace("#", "")) : null;
  const numbered = placesOf(plan, (column, at) => column("index")[at] === index);
  const has = (text) => text?.toLowerCase().includes(query);
  if (numbered.length) return numbered;
  return placesOf(plan, (column, at) => [column("name")[at], column("path")[at], shared(column("op")[at])].some(has));
}

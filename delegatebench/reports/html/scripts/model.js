// Unpacks the embedded data. A number where a text or a list belongs is its position in `shared`.

const data = JSON.parse(byId("data").textContent);
const shared = (position) => data.shared[position];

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
  const column = (name) => shared(shared(subgraph.structure)[name]);
  const nodes = new Map();
  column("index").forEach((index, at) => {
    nodes.set(index, {
      index,
      name: column("name")[at],
      op: shared(column("op")[at]),
      output: shared(column("output")[at]),
      macs: shared(column("macs")[at]),
      ...(plan.backend === "cpu" ? { reasons: [] } : shared(shared(subgraph.standings)[at])),
      diverges: result.divergence?.[0] === subgraph.index && result.divergence[1] === index,
      consumers: [],
      times: [],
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
  for (const profile of result.profiles) {
    for (const [owner, members, share, text] of profile.rows) {
      if (owner !== subgraph.index) continue;
      for (const index of members) nodes.get(index)?.times.push({ profile, members, share, text });
    }
  }
  return nodes;
}

// Places nodes on a grid: data flows down the ranks, and a long graph continues in columns, like a newspaper.

const BOX = { width: 164, height: 38 };
const PITCH = { x: 188, y: 56 };
const COLUMN_GAP = 26;
const MOST_COLUMNS = 80;

/** Gives each node `x` and `y`, its centre, and returns the extent of them all. */
function layOut(nodes, frame) {
  const ranks = ranked(nodes);
  for (const rank of ranks) rank.forEach((node, slot) => (node.slot = slot));
  // Outwards from the widest rank first, which has no freedom; then down, to straighten the chains.
  const widest = ranks.reduce((best, rank, at) => (rank.length > ranks[best].length ? at : best), 0);
  for (const rank of ranks.slice(0, widest).reverse()) align(rank, (node) => node.consumers);
  for (const rank of ranks.slice(widest + 1)) align(rank, (node) => node.producers);

  const { columns, width, height } = bestFold(ranks, frame);
  for (const column of columns) {
    ranks.slice(column.first, column.first + column.rows).forEach((rank, row) => {
      for (const node of rank) {
        node.column = column;
        node.x = column.left + (node.slot - column.low + 0.5) * PITCH.x;
        node.y = (row + 0.5) * PITCH.y;
      }
    });
  }
  return { width, height, ranks };
}

function ranked(nodes) {
  const order = producersFirst(nodes);
  for (const node of nodes) node.rank = 0;
  for (const node of order) {
    node.rank = node.producers.reduce((rank, producer) => Math.max(rank, producer.rank + 1), 0);
  }
  // A node with few inputs sinks to its first reader, which keeps side chains beside what they feed.
  for (const node of [...order].reverse()) {
    if (node.consumers.length && node.producers.length <= node.consumers.length) {
      const firstReader = node.consumers.reduce((rank, reader) => Math.min(rank, reader.rank), Infinity);
      node.rank = Math.max(node.rank, firstReader - 1);
    }
  }
  const ranks = [...grouped(order, (node) => node.rank)].sort(([a], [b]) => a - b).map(([, rank]) => rank);
  ranks.forEach((rank, at) => rank.forEach((node) => (node.rank = at)));
  return ranks;
}

/** Depth first from the outputs, so that a branch's nodes stay together. A chain is too deep to recurse on. */
function producersFirst(nodes) {
  const order = [];
  const seen = new Set();
  for (const root of [...nodes.filter((node) => !node.consumers.length), ...nodes]) {
    const path = seen.has(root) ? [] : [[root, root.producers.values()]];
    seen.add(root);
    while (path.length) {
      const [node, rest] = path.at(-1);
      const next = rest.next().value;
      if (!next) {
        order.push(node);
        path.pop();
      } else if (!seen.has(next)) {
        seen.add(next);
        path.push([next, next.producers.values()]);
      }
    }
  }
  return order;
}

/** Moves a rank's nodes as near to their neighbours as they can be without sharing a slot. */
function align(rank, neighbours) {
  let previous = 0;
  for (const node of rank) {
    const all = neighbours(node);
    const adjacent = all.filter((other) => Math.abs(other.rank - node.rank) === 1);
    const slots = (adjacent.length ? adjacent : all).map((other) => other.slot).sort((a, b) => a - b);
    previous = node.wanted = slots[(slots.length - 1) >> 1] ?? previous;
  }
  rank.sort((a, b) => a.wanted - b.wanted);
  // Nodes that would collide form a block, which sits at the mean of what its members want.
  const blocks = [];
  rank.forEach((node, at) => {
    const block = { sum: node.wanted - at, size: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).size > block.sum / block.size) {
      const { sum, size } = blocks.pop();
      block.sum += sum;
      block.size += size;
    }
    blocks.push(block);
  });
  let at = 0;
  for (const { sum, size } of blocks) {
    for (const end = at + size; at < end; at++) rank[at].slot = Math.round(sum / size) + at;
  }
}

/** The number of columns at which the graph can be drawn largest. Another column must earn its place. */
function bestFold(ranks, frame) {
  const size = ({ width, height }) => Math.min(frame.width / width, frame.height / height, 1);
  let best = folded(ranks, ranks.length);
  for (let columns = 2; columns <= Math.min(MOST_COLUMNS, ranks.length); columns++) {
    const candidate = folded(ranks, Math.ceil(ranks.length / columns));
    if (size(candidate) > 1.08 * size(best)) best = candidate;
  }
  return best;
}

function folded(ranks, rows) {
  const columns = [];
  let left = 0;
  for (let first = 0; first < ranks.length; first += rows) {
    const members = ranks.slice(first, first + rows);
    const low = members.reduce((slot, rank) => Math.min(slot, rank[0].slot), Infinity);
    const high = members.reduce((slot, rank) => Math.max(slot, rank.at(-1).slot), -Infinity);
    columns.push({ first, rows, low, left });
    left += (high - low + 1) * PITCH.x + COLUMN_GAP;
  }
  return { columns, width: Math.max(left - COLUMN_GAP, 1), height: Math.max(rows * PITCH.y, 1) };
}

// Place a job's nodes. dagre arranges each plan, top to bottom; a node that contains others is a
// frame around theirs.
//
// dagre takes seconds for a few hundred nodes, so it is given few. Siblings with the same
// neighbours are one block, and a plan that is still too large is cut into stages by depth.

import { count } from "./format.js";
import { Graph, layout } from "./vendor/dagre.esm.js";

const [CARD, CELL, GAP, RANK_GAP, PAD, HEAD] = [48, 14, 18, 30, 12, 44];
const [MOST_ABREAST, MOST_CARDS, MOST_BLOCKS, MOST_EDGES, MOST_STAGES] = [4, 12, 80, 160, 12];

export const label = ({ path, parent }) => (parent ? path.slice(path.lastIndexOf(".") + 1) : path);

/** Returns {width, height, boxes, edges}. A box has a kind, a place, and a node or a title. */
export function place(children, parent = "") {
  const nodes = children.get(parent);
  const followers = new Map(nodes.map((node) => [node.path, []]));
  for (const node of nodes) for (const path of node.after) followers.get(path)?.push(node.path);
  const alike = Map.groupBy(nodes, (node) => `${node.after} ${followers.get(node.path)}`);
  let blocks = [...alike.values()].flatMap((some) =>
    some.length > MOST_ABREAST ? [some] : some.map((node) => [node]),
  );
  const blockOf = new Map(blocks.flatMap((block, at) => block.map((node) => [node.path, at])));
  let links = blocks.flatMap(([{ after }], to) =>
    [...new Set(after.map((path) => blockOf.get(path)))].map((from) => [from, to]),
  );
  if (blocks.length > MOST_BLOCKS || links.length > MOST_EDGES) {
    blocks = stages(nodes);
    links = blocks.slice(1).map((_, from) => [from, from + 1]);
  }
  const bare = parent && blocks.length === 1; // its parent's frame will do
  return connect(
    blocks.map((block) => draw(block, children, bare)),
    blocks,
    links,
  );
}

function stages(nodes) {
  const depths = new Map();
  let deepest = 0;
  for (const { path, after } of nodes) {
    depths.set(
      path,
      after.reduce((most, other) => Math.max(most, 1 + (depths.get(other) ?? 0)), 0),
    );
    deepest = Math.max(deepest, depths.get(path));
  }
  const span = Math.ceil((deepest + 1) / MOST_STAGES);
  const sorted = nodes.toSorted((a, b) => depths.get(a.path) - depths.get(b.path));
  return [...Map.groupBy(sorted, (node) => Math.floor(depths.get(node.path) / span)).values()];
}

function draw(block, children, bare) {
  const [node] = block;
  if (block.length > 1) {
    const inside =
      block.length > MOST_CARDS
        ? grid(
            block.map((node) => single({ kind: "cell", node }, CELL, CELL)),
            Math.min(40, Math.ceil(3 * Math.sqrt(block.length))),
            3,
          )
        : grid(
            block.map((node) => draw([node], children)),
            3,
            PAD,
          );
    return bare
      ? inside
      : frame({ kind: "block", title: count(block.length, "node") }, inside, 30, 0);
  }
  const width = Math.min(
    260,
    Math.max(150, 56 + 7.6 * Math.max(label(node).length, node.action.length + 6)),
  );
  if (!children.has(node.path)) return single({ kind: "card", node }, width, CARD);
  return frame({ kind: "frame", node }, place(children, node.path), HEAD + 4, width);
}

const single = (box, width, height) => ({
  width,
  height,
  boxes: [{ ...box, x: 0, y: 0, width, height }],
  edges: [],
});

function frame(box, inside, head, least) {
  const whole = single(box, Math.max(inside.width + 2 * PAD, least), inside.height + head + PAD);
  return add(whole, inside, (whole.width - inside.width) / 2, head);
}

function grid(parts, columns, gap) {
  const [across, down] = ["width", "height"].map(
    (side) => gap + parts.reduce((most, part) => Math.max(most, part[side]), 0),
  );
  const whole = {
    width: columns * across - gap,
    height: Math.ceil(parts.length / columns) * down - gap,
    boxes: [],
    edges: [],
  };
  parts.forEach((part, at) =>
    add(whole, part, (at % columns) * across, Math.floor(at / columns) * down),
  );
  return whole;
}

function add(whole, { boxes, edges }, dx, dy) {
  const moved = (thing) => ({ ...thing, x: thing.x + dx, y: thing.y + dy });
  for (const box of boxes) whole.boxes.push(moved(box));
  for (const edge of edges) whole.edges.push(moved(edge));
  return whole;
}

function connect(parts, blocks, links) {
  if (!links.length) return grid(parts, Math.min(parts.length, MOST_ABREAST), PAD);
  const graph = new Graph().setGraph({ nodesep: GAP, edgesep: GAP, ranksep: RANK_GAP });
  parts.forEach(({ width, height }, at) => graph.setNode(String(at), { width, height }));
  for (const [from, to] of links) graph.setEdge(String(from), String(to), {});
  layout(graph);
  const whole = { width: graph.graph().width, height: graph.graph().height, boxes: [], edges: [] };
  parts.forEach((part, at) => {
    const { x, y } = graph.node(String(at));
    add(whole, part, x - part.width / 2, y - part.height / 2);
  });
  for (const ends of graph.edges()) {
    const shape = route(graph.node(ends.v), graph.edge(ends).points, graph.node(ends.w));
    whole.edges.push({ x: 0, y: 0, shape, from: blocks[ends.v], to: blocks[ends.w] });
  }
  return whole;
}

/** dagre's odd points lie between two ranks, and there the line may swing sideways. */
function route(from, points, to) {
  let [x, shape] = [from.x, `M${from.x} ${from.y + from.height / 2}`];
  for (let at = 1; at < points.length - 1; at += 2) {
    const [{ y }, next] = [points[at], at + 2 === points.length ? to.x : points[at + 1].x];
    shape += `V${y - RANK_GAP / 2}C${x} ${y + 4} ${next} ${y - 10} ${next} ${y + RANK_GAP / 2 - 5}`;
    x = next;
  }
  return `${shape}V${to.y - to.height / 2 - 1}m-3.5-4 3.5 4 3.5-4`;
}

// Draw a job's graph.

import { h } from "./dom.js";
import { cut, duration, number } from "./format.js";
import { label, place } from "./layout.js";
import { empty, icon, iconButton } from "./parts.js";

const MOST_NODES = 10000;
const MARGIN = 16;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function graphView({ select, selected, redraw }) {
  let shape, drawing, zoom, followed;
  return (job, now) => {
    if (job.nodes.length > MOST_NODES)
      return empty(
        `A graph has up to ${number(MOST_NODES)} nodes`,
        "The timeline shows all of this job's.",
      );
    // New nodes come last. A workflow that continues as new also loses its old ones.
    const latest = `${job.nodes.length} ${job.nodes.at(-1).path}`;
    if (shape !== latest) [shape, drawing] = [latest, place(job.children)];
    const boxes = drawing.boxes.filter((box) => box.node);
    const current = shown(job, boxes, selected());
    const [width, height] = [drawing.width + 2 * MARGIN, drawing.height + 2 * MARGIN];
    const critical = (from, to) => {
      const before = new Set(to.map((node) => job.critical.get(node.path)));
      return from.some((node) => before.has(node.path));
    };
    if (current && (followed !== selected() || !document.querySelector(".graph"))) {
      queueMicrotask(() =>
        document
          .getElementById("selected")
          ?.scrollIntoView({ block: "nearest", inline: "nearest" }),
      );
    }
    followed = selected();

    function scale(factor) {
      zoom = Math.min(
        2,
        Math.max(0.1, (factor * document.querySelector(".graph > svg").clientWidth) / width),
      );
      redraw();
    }
    function onkeydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "+" || event.key === "-") return scale(event.key === "+" ? 1.25 : 0.8);
      if (!DIRECTIONS[event.key]) return;
      event.preventDefault();
      select((current ? neighbour(boxes, current, DIRECTIONS[event.key]) : boxes[0]).node.path);
    }
    const onclick = ({ target }) => select(target.closest("[data-node]")?.dataset.node);
    const style = zoom
      ? `width: ${zoom * width}px`
      : `max-width: ${width}px; min-width: ${0.6 * width}px`;
    return [
      h(
        "div.graph.scroll",
        {
          tabindex: 0,
          role: "listbox",
          "aria-label": "Graph",
          "aria-activedescendant": current && "selected",
          onkeydown,
          onclick,
        },
        h(
          "svg",
          { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, style, role: "presentation" },
          drawing.boxes.map((box) => drawBox(box, job, now, box === current)),
          drawing.edges.map(({ x, y, shape, from, to }) =>
            h("path.edge", {
              d: shape,
              transform: `translate(${x} ${y})`,
              class: critical(from, to) && "critical",
            }),
          ),
        ),
      ),
      h(
        "div.zoom",
        iconButton("minus", "Zoom out", () => scale(0.8)),
        iconButton("plus", "Zoom in", () => scale(1.25)),
      ),
    ];
  };
}

function drawBox(box, job, now, chosen) {
  const { kind, x, y, width, height, node: placed, title } = box;
  const place = { transform: `translate(${x} ${y})` };
  if (!placed)
    return h(
      "g.block",
      place,
      h("rect", { width, height, rx: 10 }),
      h("text.minor", { x: 12, y: 20 }, title),
    );
  const node = job.byPath.get(placed.path);
  const look = `${node.status} ${chosen}`;
  if (box.look === look) return box.cell; // render() skips what it has seen, and cells are many
  const name = `${node.path}: ${node.action}, ${node.status}`;
  const props = {
    key: node.path,
    class: node.status,
    role: "option",
    "data-node": node.path,
    id: chosen && "selected",
    "aria-selected": String(chosen),
  };
  if (kind === "cell")
    return Object.assign(box, {
      look,
      cell: h("rect.cell", { ...props, x, y, width, height, rx: 3 }, h("title", name)),
    }).cell;
  const room = Math.floor((width - 44) / 7.2);
  const time = node.started_at ? ` · ${duration((node.ended_at ?? now) - node.started_at)}` : "";
  const again = node.attempts > 1 ? ` ×${node.attempts}` : "";
  return h(
    kind === "frame" ? "g.node.frame" : "g.node",
    { ...props, ...place },
    h("title", name),
    h("rect", { width, height, rx: 9 }),
    icon(node.status, { x: 11, y: 16 }),
    h("text", { x: 36, y: 21 }, cut(label(node), room - again.length), h("tspan.minor", again)),
    h("text.minor", { x: 36, y: 37 }, cut(node.action, room + 3 - time.length) + time),
  );
}

/** The box of a node, or of the nearest one around it that is drawn. */
function shown(job, boxes, path) {
  if (!job.byPath.has(path)) return null;
  return (
    boxes.find((box) => box.node.path === path) ?? shown(job, boxes, job.byPath.get(path).parent)
  );
}

function neighbour(boxes, from, [dx, dy]) {
  const middle = (box) => [box.x + box.width / 2, box.y + Math.min(box.height, 48) / 2];
  const [x, y] = middle(from);
  let [best, least] = [from, Infinity];
  for (const box of boxes) {
    const [across, down] = [middle(box)[0] - x, middle(box)[1] - y];
    const [ahead, aside] = [across * dx + down * dy, Math.abs(across * dy + down * dx)];
    const distance = ahead + aside * (dx ? 20 : 0.05); // keep to the row, and skip none
    if (ahead > 1 && distance < least) [best, least] = [box, distance];
  }
  return best;
}

// A flame graph of one rank, coloured by how it differs from others.

const ROW_PIXELS = 21;
const NARROWEST = 0.002;
const FULL_CONTRAST = 0.25; // of a rank's time
const TIPS = { waiting: "waiting", device: "its GPU", gc: "collecting garbage", checkpoint: "saving", other: "not seen" };

const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.0095 ? 1 : 0)}%`;
const samplesOf = (counts) => counts.reduce((sum, count) => sum + count[3], 0);

function framesOf(tree) {
  return list(tree.nodes).map(([parent, file, line, name, own, source], index) => ({
    parent: parent < index ? parent : 0,
    file: string(list(tree.files)[file]),
    line,
    name: string(name),
    own,
    source: string(source),
  }));
}

// Outermost first. Without `libraries`, each run of frames that are not the user's is shown by its first.
function pathOf(frames, node, libraries) {
  const path = [];
  for (let at = node; at > 0 && frames[at]; at = frames[at].parent) path.unshift(frames[at]);
  return path.filter((frame, depth) => libraries || frame.own || path[depth - 1]?.own);
}

// `sides` has a list of ranks' counts for "mine" and for "theirs". Each box gets the mean share of each side.
function boxesOf(frames, sides, libraries) {
  const newBox = (label, frame, parent) => ({ label, frame, parent, mine: 0, theirs: 0, children: new Map() });
  const root = newBox("all");
  for (const [side, ranks] of Object.entries(sides)) {
    for (const counts of ranks) {
      const total = samplesOf(counts) * ranks.length;
      for (const [node, use, denied, samples] of counts) {
        const steps = pathOf(frames, node, libraries).map((frame) => [`${frame.name} ${placeText(frame)}`, frame]);
        for (const tip of [denied && use === "other" ? "stopped" : TIPS[use], denied && use !== "other" && "no processor"]) {
          if (tip) steps.push([`[${tip}]`]);
        }
        let box = root;
        box[side] += samples / total;
        for (const [label, frame] of steps) {
          if (!box.children.has(label)) box.children.set(label, newBox(label, frame, box));
          box = box.children.get(label);
          box[side] += samples / total;
        }
      }
    }
  }
  return root;
}

const inSourceOrder = (a, b) => a.label.localeCompare(b.label, "en", { numeric: true });

// Draws `focus` at full width, under its ancestors. Both sides of a comparison use the same order.
function drawGraph(root, side, focus, compares, events) {
  const graph = element("div.graph");
  let rows = 0;
  const place = (box, depth, left, width) => {
    const made = button(box.frame?.own ? "button.own" : "button", () => events.zoom(box), box.label);
    const difference = compares ? box.mine - box.theirs : 0;
    made.addEventListener("mouseenter", () => events.describe(box));
    made.addEventListener("focus", () => events.describe(box));
    graph.append(styled(made, {
      left: `${100 * left}%`,
      width: `${100 * width}%`,
      top: `${depth * ROW_PIXELS}px`,
      "--tone": difference > 0 ? "var(--more)" : "var(--less)",
      "--strength": `${Math.round(80 * Math.min(Math.abs(difference) / FULL_CONTRAST, 1))}%`,
    }));
    rows = Math.max(rows, depth + 1);
  };
  const scale = Math.max(focus.mine, focus.theirs);
  const descend = (box, depth, left) => {
    if (!(box[side] / scale >= NARROWEST)) return;
    place(box, depth, left, box[side] / scale);
    for (const child of [...box.children.values()].sort(inSourceOrder)) {
      descend(child, depth + 1, left);
      left += child[side] / scale;
    }
  };
  const above = [];
  for (let box = focus; box !== root; box = box.parent) above.unshift(box.parent);
  above.forEach((box, depth) => place(box, depth, 0, 1));
  descend(focus, above.length, 0);
  return styled(graph, { height: `${rows * ROW_PIXELS}px` });
}

// `names` says whom each side stands for. There may be no "theirs".
function flameView(frames, sides, names, libraries) {
  const root = boxesOf(frames, sides, libraries);
  const shown = Object.keys(sides).filter((side) => sides[side].length > 0);
  const graphs = element("div");
  const detail = element("pre.detail", "Point at a frame to see its line. Click it to zoom in, and one above it to zoom out.");
  const events = {
    describe: (box) => fill(
      detail,
      box.frame ? `${box.frame.name}  ${box.frame.file}:${box.frame.line}` : box.label,
      box.frame?.source && `\n${box.frame.source}`,
      `\n${shown.map((side) => `${names[side]}: ${percent(box[side])}`).join("    ")}`,
    ),
    zoom: (focus) => fill(graphs, shown.map((side) => element(
      `div.${side}`,
      heading("h3", names[side]),
      drawGraph(root, side, focus, shown.length > 1, events),
    ))),
  };
  events.zoom(root);
  return [detail, graphs];
}

// The findings, each rank's shares, and the choice of what the flame graphs compare.

const USES = ["compute", "data", "waiting", "gc", "checkpoint", "other"];
const RANKS_AT_ONCE = 64;

const profile = JSON.parse(document.getElementById("profile").textContent);
const findings = objects(profile.findings);
const ranks = objects(profile.ranks);
const frames = framesOf(profile.flames?.tree ?? {});
const flames = objects(profile.flames?.ranks).filter((flame) => samplesOf(flame.counts) > 0);

function findingView(finding) {
  return element(
    "div.finding",
    element("span.tag.warn", `${finding.kind} · costs ${percent(finding.share)}`),
    element("h1", finding.summary),
    finding.source && element("pre.excerpt", element("b", String(finding.line)), finding.source),
    finding.file && element("p.faint", `${finding.file}, in ${finding.function}`),
  );
}

function showFindings() {
  const none = [element("span.tag.good", "no finding"), element("h1", "Found nothing that holds the job back")];
  styled(section("verdict", findings.length ? findings.map(findingView) : none), {
    "--tone": findings.length ? "var(--warn)" : "var(--good)",
  });
}

function showShares() {
  const blamed = new Set(findings.flatMap((finding) => finding.ranks));
  const part = (use, share) => {
    const made = element(`span.${use}`, share >= 0.05 && percent(share));
    made.title = `${use} ${percent(share)}`;
    return styled(made, { width: `${100 * share}%`, background: `var(--use-${use})` });
  };
  const row = (rank) => element(
    "div.share",
    element(blamed.has(rank.rank) ? "b.warn" : "span", `rank ${rank.rank}`),
    element("div.bar", USES.map((use) => part(use, rank.shares[use]))),
    rank.problem && element("p.faint", rank.problem),
  );
  const blamedFirst = [...ranks].sort((a, b) => blamed.has(b.rank) - blamed.has(a.rank));
  section(
    "ranks",
    heading("h2", "Where each rank's time goes"),
    element("div.line", USES.map((use) => element("span", swatch(`use-${use}`), use))),
    appendInBatches(element("div.shares"), blamedFirst, RANKS_AT_ONCE, row),
  );
}

function chooser(id, options) {
  const made = element("select", options.map(([value, label]) => Object.assign(element("option", label), { value })));
  return Object.assign(made, { id });
}

function showFlames() {
  const each = flames.map((flame) => [flame.rank, `rank ${flame.rank}`]);
  const mine = chooser("mine", each);
  const theirs = chooser("theirs", [["others", "the other ranks"], ...each, ["none", "nothing"]]);
  const libraries = Object.assign(element("input"), { type: "checkbox", id: "libraries" });
  const view = element("div");
  const suspect = flames.find((flame) => findings[0]?.ranks.includes(flame.rank));
  mine.value = (suspect ?? flames[0]).rank;

  const draw = () => {
    const chosen = flames.find((flame) => String(flame.rank) === mine.value);
    const others = flames.filter((flame) => (theirs.value === "others" ? flame !== chosen : String(flame.rank) === theirs.value));
    const names = {
      mine: `rank ${chosen.rank}`,
      theirs: `${others.length > 1 ? "the mean of " : ""}${ranksText(others.map((flame) => flame.rank))}`,
    };
    const sides = { mine: [chosen.counts], theirs: others.map((flame) => flame.counts) };
    fill(view, flameView(frames, sides, names, libraries.checked));
    if (samplesOf(chosen.suppliers) === 0) return section("loader");
    return section(
      "loader",
      heading("h2", "The loader's workers", "while the rank waits for them"),
      flameView(frames, { mine: [chosen.suppliers] }, names, libraries.checked),
    );
  };
  for (const control of [mine, theirs, libraries]) control.addEventListener("change", draw);
  section(
    "flame",
    heading("h2", "Stacks", flames.length < ranks.length && `of ${flames.length} of the ${counted(ranks.length, "rank")}`),
    element(
      "div.line",
      element("label", "Compare ", mine),
      element("label", "with ", theirs),
      element("label", libraries, " Libraries' frames"),
      element("span.key.faint", swatch("more"), "more time on the first"),
      element("span.faint", swatch("less"), "less"),
    ),
    view,
  );
  draw();
}

fill(document.getElementById("job"), [
  counted(ranks.length, "rank"),
  `sampled for ${duration(profile.duration_s)}`,
  profile.step_s && `a step takes ${duration(profile.step_s)}`,
].map((fact) => fact && element("span", fact)));
showFindings();
showShares();
if (flames.length > 0) showFlames();

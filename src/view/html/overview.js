// The header, the verdict, the timeline and the table of sections.

const SPENT = [
  ["startup", "start-up"],
  ["steps", "useful steps"],
  ["repeated", "repeated steps"],
  ["checkpoints", "checkpoints"],
  ["stalls", "stalls"],
  ["restarts", "restarts"],
  ["shutdown", "shutdown"],
];

const outcomeTone = (outcome) => (outcome === "succeeded" ? "good" : outcome === "failed" ? "bad" : "warn");

// Checkpoints and repeated steps are booked as parts of the steps, and shown apart from them.
function secondsIn(books, use) {
  const booked = (name) => Math.max(number(books?.[`${name}_s`]), 0);
  const checkpoints = Math.min(booked("checkpoints"), booked("steps"));
  const repeated = Math.min(booked("repeated"), booked("steps") - checkpoints);
  return { checkpoints, repeated, steps: booked("steps") - checkpoints - repeated }[use] ?? booked(use);
}

const totalOf = (books) => SPENT.reduce((sum, [use]) => sum + secondsIn(books, use), 0);

const clipped = (text) => (text.length > 500 ? `${text.slice(0, 497)}...` : text);

function showHeader(report) {
  const last = objects(report.attempts).pop();
  const facts = [
    list(report.command).length > 0 && clipped(list(report.command).map(string).join(" ")),
    report.run_id && report.run_id !== "none" && `run ${clipped(string(report.run_id))}`,
    number(report.exit_code) > 0 && `exit code ${report.exit_code}`,
    last && `${counted(number(last.ranks), "rank")} on ${counted(number(last.nodes), "node")}`,
    number(report.restarts) > 0 && counted(report.restarts, "restart"),
    moment(report.started) && `started ${moment(report.started)}`,
  ];
  fill(
    document.getElementById("job"),
    element(`span.tag.${outcomeTone(report.outcome)}`, report.outcome),
    facts.map((fact) => fact && element("span", fact)),
  );
}

function tornText(torn) {
  return `${string(torn?.path)}, which rank ${string(torn?.rank)} did not finish saving in attempt ${string(torn?.attempt)}`;
}

function survivorsText(survivors) {
  return objects(survivors).slice(0, 20).map((survivor) =>
    element("div.bad", `pid ${string(survivor.pid)} (${string(survivor.name)}, state ${string(survivor.state)}) on ${string(survivor.host)}`));
}

function facts(rows) {
  const present = rows.filter(([, value]) => value && value.length !== 0);
  return element("dl", present.map(([name, value]) => [element("dt", name), element("dd", value)]));
}

function causeText(incident) {
  const restart = { true: "a restart can help", false: "a restart is unlikely to help" }[incident.restart_helps];
  const cause = [incident.cause, incident.cause_detail].filter(Boolean).map(string).join(": ");
  return cause && `${cause}; ${restart ?? "a restart may help"}`;
}

function culpritDetails(incident, culprit) {
  const where = [
    culprit.file && `${string(culprit.file)}:${string(culprit.line)} in ${string(culprit.function)}`,
    culprit.host && (culprit.pid ? `pid ${string(culprit.pid)} on ${string(culprit.host)}` : string(culprit.host)),
  ];
  const output = list(culprit.output).map(string).join("\n");
  return [
    culprit.source && element("pre.excerpt", element("b", culprit.line), string(culprit.source).trim()),
    culprit.error && element("pre.error", culprit.error),
    facts([
      ["Parted at", objects(incident.parted).map((parting) => element("div",
        element("code", `${string(parting.file)}:${string(parting.line)}: ${string(parting.source)}`),
        element("div", string(parting.reason))))],
      ["Via", culprit.via && element("code", `${string(culprit.via.file)}:${string(culprit.via.line)} in ${string(culprit.via.function)}`)],
      ["Evidence", list(culprit.evidence).map((sentence) => element("div", sentence))],
      ["Failed on", incident.failed_on && tornText(incident.failed_on)],
      ["Torn", list(incident.torn).map((torn) => element("div", tornText(torn)))],
      ["Cause", causeText(incident)],
      ["Hint", string(incident.advice)],
      ["Where", where.filter(Boolean).map((part) => element("div", element("code", part)))],
      ["Last output", output && element("pre", output)],
      ["Outlook", string(incident.outlook)],
      ["Not ended", survivorsText(incident.stopped?.survivors)],
    ]),
  ];
}

function culpritChooser(culprits, choose) {
  const select = element("select", culprits.slice(0, 200).map((culprit) =>
    element("option", `rank ${string(culprit.rank)}  ${placeText(culprit)}`)));
  select.addEventListener("change", () => choose(culprits[select.selectedIndex]));
  return element("label", `${counted(culprits.length, "culprit")}: `, select);
}

function showVerdict(incident) {
  const culprits = objects(incident.culprits);
  const details = element("div");
  const choose = (culprit) => fill(details, culpritDetails(incident, culprit ?? {}));
  const circumstances = [
    culprits.length > 0 && string(incident.confidence),
    number(incident.quiet_s) >= 1 && ["hang", "stall", "deadline", "node_lost"].includes(incident.kind) && `no progress for ${duration(incident.quiet_s)}`,
    number(incident.step) > 0 && `step ${incident.step}`,
    Number.isInteger(incident.attempt) && `attempt ${incident.attempt}, ${string(incident.action)}`,
    moment(incident.time),
  ];
  choose(culprits[0]);
  const card = section(
    "verdict",
    element("div.line", kindTag(incident), circumstances.map((text) => text && element("span.faint", text)),
      culprits.length > 1 && culpritChooser(culprits, choose)),
    element("h1", incident.summary),
    details,
  );
  styled(card, { "--tone": `var(--${toneOf(incident)})` });
  document.title = printable(`heeler: ${string(incident.summary)}`);
}

function showNoIncident(report) {
  const outcome = report.outcome === "running" ? "was still running" : report.outcome === "interrupted" ? "was interrupted" : string(report.outcome);
  const card = section("verdict", element("h1", `The job ${outcome}, with no incident`), survivorsText(report.survivors));
  styled(card, { "--tone": `var(--${outcomeTone(report.outcome)})` });
}

function spentBar(name, books) {
  return element(name, SPENT.map(([use, label]) => {
    const part = styled(element("span"), { flex: String((100 * secondsIn(books, use)) / (totalOf(books) || 1)), background: `var(--${use})` });
    part.title = `${label}: ${duration(secondsIn(books, use))}`;
    return part;
  }));
}

function spentLegend(books) {
  return element("div.line", totalOf(books) > 0 && SPENT.map(([use, label]) =>
    element("span", swatch(use), `${label} `, element("span.faint",
      `${duration(secondsIn(books, use))}, ${Math.round((100 * secondsIn(books, use)) / totalOf(books))}%`))));
}

function resumedText(attempt) {
  const { resumed, steps_repeated: repeated } = attempt;
  return [
    `resumed at step ${number(resumed.step)} from ${string(resumed.from)}`,
    Number.isInteger(repeated) && `${counted(repeated, "step")} repeated`,
    !resumed.exact && `not exact: ${string(resumed.reason)}`,
  ].filter(Boolean).join(", ");
}

// `share` turns seconds into a CSS length along the track.
function attemptRow(attempt, incidents, start, share) {
  const bar = styled(spentBar("div.bar", attempt), { left: share(number(attempt.started) - start), width: share(totalOf(attempt)) });
  const marks = incidents.map((incident) =>
    styled(element("span.mark"), { left: share(number(incident.time) - start), background: `var(--${toneOf(incident)})` }));
  return [
    element("span", `attempt ${string(attempt.attempt)}`),
    element("div.track", bar, marks),
    element("span.faint", `${duration(totalOf(attempt))}, ${string(attempt.ending).replace("_", " ")}`),
    attempt.resumed && element("span.faint.resumed", resumedText(attempt)),
  ];
}

// `buttons` maps each incident to the button that shows it.
function showTimeline(report, buttons) {
  const attempts = objects(report.attempts);
  if (attempts.length === 0 && buttons.size < 2) return;
  const start = number(report.started);
  const span = attempts.reduce((most, attempt) => Math.max(most, number(attempt.started) + totalOf(attempt) - start), 0.001);
  const share = (seconds) => `${100 * Math.min(Math.max(seconds / span, 0), 1)}%`;
  const unplaced = new Set(buttons.keys());
  const rows = attempts.map((attempt) => {
    const own = [...unplaced].filter((incident) => incident.attempt === attempt.attempt && unplaced.delete(incident));
    return element("div.attempt", attemptRow(attempt, own, start, share), own.map((incident) => buttons.get(incident)));
  });
  const left = [[report.attempts_dropped, "attempt"], [report.incidents_dropped, "incident"]]
    .filter(([count]) => number(count) > 0).map(([count, noun]) => counted(count, noun));
  section(
    "timeline",
    heading("h2", "Where the time went", totalOf(report.time_spent) > 0 && `${duration(totalOf(report.time_spent))} in all`),
    spentBar("div.bar.whole", report.time_spent),
    spentLegend(report.time_spent),
    heading("h3", "Attempts", left.length ? `${left.join(" and ")} from the middle are left out` : buttons.size > 1 && "choose an incident to see it above"),
    attempts.length > 0 && element("div.attempt.axis", element("span"), element("div.line", [0, span / 2, span].map((at) => element("span", duration(at))))),
    element("div.attempts", unplaced.size > 0 && element("div.attempt", [...unplaced].map((incident) => buttons.get(incident))), rows),
  );
}

function showLeftOut(report) {
  const rows = objects(report.left_out).map((node) =>
    element("p", element("b", node.host), `, from attempt ${string(node.attempt)}: ${string(node.reason)}`));
  if (rows.length) section("left-out", heading("h2", "Nodes that were left out"), rows);
}

function showSections(report) {
  const rows = Object.entries(report.sections ?? {}).map(([name, times]) =>
    [name, number(times?.count).toLocaleString("en"), duration(number(times?.typical_s)), duration(number(times?.longest_s))]);
  if (rows.length) section("sections", heading("h2", "Sections"), table(["name", "finished", "typical", "longest"], rows));
}

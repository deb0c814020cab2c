// Puts the page together. It opens on the last incident.

function showIncident(incident, buttons) {
  const groups = groupsOf(incident);
  showVerdict(incident);
  showRanks(incident, groups);
  showStacks(incident, groups);
  for (const [each, entry] of buttons) entry.ariaPressed = each === incident;
}

// Adds what html.c has worked out about an incident.
function annotate(incident, { hosts, own }) {
  const frames = [...incident.groups, ...incident.culprits].flatMap((holder) => list(holder.frames));
  for (const index of own) frames[index].own = true;
  return Object.assign(incident, { hosts });
}

function showReport({ report, notes }) {
  const incidents = report.incidents.map((incident, index) => annotate(incident, notes[index]));
  const buttons = new Map();
  for (const incident of incidents) {
    buttons.set(incident, button("button.incident", () => {
      showIncident(incident, buttons);
      scrollTo(0, 0);
    }, kindTag(incident), incident.summary));
  }
  showHeader(report);
  showTimeline(report, buttons);
  if (incidents.length) showIncident(incidents.at(-1), buttons);
  else showNoIncident(report);
  showLeftOut(report);
  showPace(report);
  showSections(report);
  document.querySelector(".attempts")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
}

function repaint() {
  for (const paint of painters.values()) paint();
}

showReport(JSON.parse(document.getElementById("report").textContent));
addEventListener("resize", repaint);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);

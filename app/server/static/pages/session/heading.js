// A session's name, its totals, and whether its log verifies.

import { coalesced, sessionLink } from "../../shared/api.js";
import { fill, h, redrawn } from "../../shared/dom.js";
import { costGaps, costOf, counted, tokensOf } from "../../shared/format.js";
import { icon } from "../../shared/icons.js";
import { dialog, errorSentence, status } from "../../shared/parts.js";

/** @import { Finding, SessionInfo, Verification } from "#server" */
/** @import { Part, View } from "./view.js" */

const VERIFIED_UNASKED = 20_000; // events; a longer session takes seconds

/** @param {SessionInfo} info */
function facts(info) {
  const { usage } = info;
  const parent = info.forked_from;
  const all = [
    info.model,
    info.runs > 0 && counted(info.runs, "run"),
    counted(usage.calls, "call"),
    info.failures > 0 && h("span", { "data-kind": "failure" }, `${info.failures} failed`),
    usage.calls > 0 && `${tokensOf(usage)} tokens`,
    usage.calls > 0 &&
      h("span", { title: costGaps(usage) }, usage.cost == null ? "cost unknown" : costOf(usage)),
    parent && ["forked from ", h("a", { href: sessionLink(parent, info.forked_at) }, parent)],
  ];
  return all.filter(Boolean).map((fact) => h("li", fact));
}

/** @param {Finding} finding */
function finding({ session, seq, message }) {
  if (session === null || seq === null) return h("li", message);
  const place = h("a", { href: sessionLink(session, seq) }, `${session}, event ${seq}`);
  return h("li", place, ": ", message);
}

/** @param {Verification} report */
function findings(report) {
  return [
    report.ok &&
      h(
        "p",
        `The chain, the machine and the projections agree on ${counted(report.events, "event")}.`,
      ),
    h("ul.findings", [...report.problems, ...report.notes].map(finding)),
    report.head && [
      h("p.muted", "Keep this head elsewhere, to prove later that nothing was rewritten:"),
      h("pre.command", report.head),
    ],
  ];
}

/**
 * @param {View} view
 * @returns {Part}
 */
function badge(view) {
  const element = h(
    "button.verdict",
    { onclick: () => (report ? show(report) : verify()) },
    "Verify",
  );
  /** @type {Verification | null} */
  let report = null;
  let checked = 0; // the version that was last verified
  /** @param {Verification} found */
  const show = (found) =>
    dialog(found.ok ? "The log verifies" : "The log does not verify", findings(found));
  const verify = coalesced(
    async () => {
      checked = view.version;
      fill(element, "Verifying…");
      const found = await view.ask("/verify");
      if (checked !== view.version) return;
      report = found;
      element.dataset.kind = report.ok ? "ok" : "failure";
      fill(
        element,
        icon(report.ok ? "check" : "failure"),
        report.ok ? "Verified" : "Does not verify",
      );
    },
    (error) => fill(element, errorSentence(error)),
    1,
  );
  function draw() {
    if (checked === view.version) return;
    report = null;
    delete element.dataset.kind;
    fill(element, "Verify");
    if (view.head <= VERIFIED_UNASKED && ["idle", "waiting"].includes(view.page.state)) verify();
  }
  return { element, draw };
}

/**
 * @param {View} view
 * @returns {Part}
 */
export function heading(view) {
  const verdict = badge(view);
  const state = h("span");
  const list = h("ul.facts");
  const drawState = redrawn(state, status);
  const drawFacts = redrawn(list, facts);
  return {
    element: h(".title", h("h1.clip", view.name), state, verdict.element, list),
    draw() {
      drawState(view.info.status);
      drawFacts(view.info);
      verdict.draw();
    },
  };
}

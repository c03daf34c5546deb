// The view of one episode: what is known of it, around its player.

import { act } from "./actions.js";
import { get, getBytes } from "./api.js";
import { catalog, measured } from "./catalog.js";
import {
  $,
  counted,
  element,
  fill,
  inFrames,
  isSame,
  messageOf,
  setVariables,
  unpressed,
  withCode,
} from "./dom.js";
import { drawMarks, loadBoundaries } from "./marks.js";
import { Player } from "./player.js";
import { drawPlots } from "./plots.js";
import { showSimilar } from "./similar.js";
import { findingCard, nameOf, outcomeTag, statusTags } from "./tags.js";
import { drawTimeline, showCut } from "./timeline.js";
import { moveCursors } from "./track.js";
import { openView } from "./views.js";

/** @type {{key: string | null, player: Player | null, details: Details | null}} */
export const view = { key: null, player: null, details: null };
let leaving = new AbortController();
let loading = Promise.resolve();

/** Only while an episode is open. */
export const viewedRow = () => /** @type {Row} */ (catalog.byKey.get(view.key ?? ""));

/** @returns {Stretch} */
function currentCut() {
  const frames = view.player?.recorded.frames ?? 1;
  const [first, stop] = viewedRow().edit.frames ?? viewedRow().span;
  return [Math.min(first, frames - 1), Math.min(stop, frames)];
}

export function closeEpisode() {
  leaving.abort();
  Object.assign(view, { key: null, player: null, details: null });
}

/** @type {(key: string) => Promise<void>} */
export async function openEpisode(key) {
  const wasPlaying = view.player?.isPlaying;
  closeEpisode();
  leaving = new AbortController();
  view.key = key;
  for (const part of ["#cameras", "#plots", "#timeline", "#marks", "#clock", "#unreadable"])
    fill($(part));
  $("#transport").hidden = true;
  refreshEpisode();
  await loadDetails(wasPlaying);
  if (view.key === key) await showSimilar();
}

/**
 * Also after a new catalog, in which a cut may have fixed a finding. The player goes on.
 * One load waits for the other, or an older answer could be drawn over a newer one.
 * @type {(isToPlay?: boolean) => Promise<void>}
 */
export function loadDetails(isToPlay = false) {
  const [{ key }, { signal }] = [view, leaving];
  if (key) loading = loading.then(() => load(key, signal, isToPlay));
  return loading;
}

/** @type {(key: string, signal: AbortSignal, isToPlay: boolean) => Promise<void>} */
async function load(key, signal, isToPlay) {
  try {
    const details = await get("episode", { key }, signal);
    await unpressed;
    const { recorded, problem } = details;
    if (signal.aborted || isSame(details, view.details)) return;
    if (view.player && !isSame(outline(recorded), outline(view.player.recorded))) {
      openEpisode(key); // Its load waits for the end of this one.
      return;
    }
    view.details = details;
    refreshEpisode();
    if (!recorded?.frames) throw new Error(problem ?? "The episode has no frames.");
    const features = recorded.series.map(({ feature }) => ["feature", feature]);
    const numbers = await getBytes("numbers", [["key", key], ...features], signal);
    await unpressed;
    if (signal.aborted) return;
    if (!view.player) {
      view.player = new Player(key, recorded, signal, viewedRow().span[0]);
      loadBoundaries(key, view.player.started, signal);
    }
    drawAround(view.player, recorded, details.findings, numbers);
    if (isToPlay) view.player.play();
  } catch (error) {
    if (!signal.aborted) fill($("#unreadable"), "It cannot be shown. ", withCode(messageOf(error)));
  }
}

/** @param {Recorded} [recorded] */
const outline = (recorded) => [recorded?.frames, recorded?.fps, recorded?.cameras];

/** @type {(player: Player, recorded: Recorded, findings: Finding[], numbers: ArrayBuffer) => void} */
function drawAround(player, { frames, fps, series }, findings, numbers) {
  const showValues = drawPlots(player, series, numbers, findings);
  drawTimeline(player, findings, currentCut, (ends) =>
    act({ name: "cut", ...ends }, [viewedRow()]),
  );
  player.follow((frame) => {
    const time = fps ? `${(frame / fps).toFixed(2)} s` : "rate unknown";
    moveCursors(frame, frames);
    $("#timeline").ariaValueNow = `${frame}`;
    $("#clock").textContent = `frame ${frame} / ${frames - 1} · ${time}`;
    showValues(frame);
  });
  setVariables($("#episode"), { frames });
  $("#transport").hidden = false;
  fill($("#unreadable"));
  refreshEpisode();
}

/** Redraw all that an edit or a new catalog can change. */
export function refreshEpisode() {
  const [row, recorded] = [viewedRow(), view.details?.recorded];
  const tasks = row.edit.task === undefined && recorded?.tasks[1] ? recorded.tasks : [row.task];
  document.title = `${row.label} · robomill review`;
  fill($("#label"), nameOf(row));
  $("#label").title = row.label;
  $("#task").textContent = tasks.join(" → ") || "No task text";
  fill($("#status"), statusTags(row), outcomeTag(row));
  fill(
    $("#edited"),
    editLines(row, recorded).map((text) => text && element("p", {}, text)),
  );
  fill($("#findings"), (view.details?.findings ?? []).map(finding));
  fill(
    $("#facts"),
    facts(row).map(([name, value]) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, value)),
    ),
  );
  fill($("#harm"), harm(row));
  if (!view.player) return;
  showCut(currentCut());
  drawMarks();
}

/** @param {Row} row */
function harm({ edit, is_checking: isChecking }) {
  const causes = isChecking ? [] : (view.details?.findings ?? []).filter((one) => one.is_harmful);
  if (!causes.length || edit.drop || edit.segments) return null;
  const verb = catalog.about.is_curated ? "leaves" : "would leave";
  const isKept = edit.drop === false;
  return [
    withCode(
      isKept ? "You kept it, so `curate` does too, despite " : `\`curate\` ${verb} it out for `,
    ),
    causes.map((one, at) => [at > 0 && ", ", one.code, one.frames && [" in ", jump(one.frames)]]),
    isKept ? "." : ". Keep overrules that.",
  ];
}

/** @param {Finding} one */
function finding(one) {
  const card = findingCard(one, one.feature && element("code", {}, one.feature), jump(one.frames));
  const buttons = (one.buttons ?? []).map(({ words, action }) =>
    element(
      "button",
      { onclick: (event) => event.detail > 1 || act(action, [viewedRow()]) },
      words,
    ),
  );
  if (buttons.length) card.append(element(".bar", {}, buttons));
  return card;
}

/** @param {Stretch | null} frames */
const jump = (frames) =>
  frames &&
  element("button.link", { onclick: () => view.player?.seek(frames[0]) }, inFrames(frames));

/** @type {(row: Row, recorded?: Recorded) => Content[]} */
function editLines(row, recorded) {
  const { edit, id } = row;
  const take = catalog.byKey.get(row.segment_of ?? "");
  const copies = id ? catalog.rows.filter((row) => row.id === id).length - 1 : 0;
  return [
    take && [
      "A segment of ",
      element("button.link", { onclick: () => openView(take.key) }, take.label),
      ", where its stretches are marked.",
    ],
    row.reason && !["harmful", "quarantined"].includes(row.status) && `Left out: ${row.reason}.`,
    edit.paraphrases && `Paraphrases: ${edit.paraphrases.join(" · ")}`,
    row.tags.length && `Tags: ${row.tags.join(", ")}`,
    edit.frames && `Cut to ${inFrames(edit.frames)}.`,
    "task" in edit && recorded && `Relabelled from “${recorded.tasks.join(" → ")}”.`,
    edit.transforms && `Corrected in the output with ${JSON.stringify(edit.transforms)}.`,
    edit.note && `Note: ${edit.note}`,
    copies && `An edit also applies to ${counted(copies, "other episode")} with the same id.`,
  ];
}

/** @param {Row} row */
function facts(row) {
  const { side, embodiment, recording, id } = row;
  const metadata = Object.entries(view.details?.metadata ?? {});
  return [
    ...catalog.about.measures
      .map((name) => [name, measured(row, name)])
      .filter(([, text]) => text !== "–"),
    ...Object.entries({ side, embodiment, recording, id }).map(([name, text]) => [
      name,
      text ?? "–",
    ]),
    ...metadata.map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value),
    ]),
  ];
}

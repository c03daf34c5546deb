// The address holds the view: the list's filters, order and place, and the open `episode`.

import { catalog } from "./catalog.js";
import { $, figure, toast, unpressed } from "./dom.js";
import { closeEpisode, openEpisode, refreshEpisode, view } from "./episode.js";
import { askSql } from "./filters.js";
import { listAddress, placeCursor, refreshList, restoreList, shownRows } from "./list.js";
import { showBuilt } from "./status.js";

const NOTE_MS = 80; // Browsers limit how often the address may change.
let isNoteDue = false;
/** @type {Promise<void> | undefined} */
let starting;
let isFollowing = true;

/** @param {string | null} key */
const placeInList = (key) => shownRows().findIndex((row) => row.key === key);

/** @param {string | null} key */
function addressOf(key) {
  const parts = new URLSearchParams([...(key ? [["episode", key]] : []), ...listAddress()]);
  return parts.size ? `#${parts}` : location.pathname;
}

export function noteAddress() {
  if (isNoteDue) return;
  isNoteDue = true;
  setTimeout(() => {
    isNoteDue = false;
    if (!isFollowing) history.replaceState(null, "", addressOf(view.key));
  }, NOTE_MS);
}

/** @param {string | null} key */
export function openView(key) {
  history.replaceState(null, "", addressOf(view.key));
  show(key);
  history.pushState(null, "", addressOf(key));
}

/** @param {number} step */
export function openNeighbour(step) {
  const neighbour = shownRows()[placeInList(view.key) + step];
  if (neighbour) show(neighbour.key);
  else toast(`This is the ${step > 0 ? "last" : "first"} episode of the list.`);
}

export async function followAddress() {
  if (!catalog.about.generation) return;
  const parts = new URLSearchParams(location.hash.slice(1));
  isFollowing = true;
  await restoreList(parts);
  isFollowing = false;
  show(parts.get("episode"));
}

/** @param {string | null} key */
function show(key) {
  const isKnown = key !== null && catalog.byKey.has(key);
  if (key && !isKnown) toast(`There is no episode ${key} in the catalog.`);
  $("#overview").hidden = isKnown;
  $("#episode").hidden = !isKnown;
  if (isKnown) {
    const at = placeInList(key);
    $("#place").textContent = at < 0 ? "" : `${figure(at + 1)} of ${figure(shownRows().length)}`;
    if (key !== view.key) openEpisode(key);
    noteAddress();
    return $("#episode").focus();
  }
  const last = placeInList(view.key);
  closeEpisode();
  document.title = "robomill review";
  placeCursor(last < 0 ? undefined : last);
  refreshList();
  $("#list").focus();
}

/** While an episode is open the list keeps its rows, so that "next" still follows a drop. */
export async function refreshView() {
  showBuilt();
  starting ??= followAddress();
  await starting;
  await unpressed;
  if (!view.key) refreshList();
  else if (catalog.byKey.has(view.key)) refreshEpisode();
  else show(view.key);
  if (!(await askSql())) return;
  await unpressed;
  if (!view.key) refreshList();
}

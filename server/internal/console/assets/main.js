// Shows the page that the address names.

import { key } from "./api.js";
import { collectionsPage, health, summary } from "./collections.js";
import { detailsTab } from "./details.js";
import { el, form, labelled, note, problem } from "./dom.js";
import { mapTab } from "./map.js";
import { pointsTab } from "./points.js";
import { currentRoute, linkTo, openCollection } from "./route.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const forget = /** @type {HTMLElement} */ (document.getElementById("forget"));
const tabs = [
  { tab: undefined, label: "Points", show: pointsTab },
  { tab: "map", label: "Map", show: mapTab },
  { tab: "details", label: "Details", show: detailsTab },
];
let showing = new AbortController();

/** @param {import("./route.js").Collection} c */
async function collectionPage(c) {
  const current = tabs.find(({ tab }) => tab === c.route.tab) ?? tabs[0];
  const links = tabs.map(({ tab, label }) =>
    el(
      "a",
      { id: `tab-${label}`, href: linkTo(c.to({ tab })), ariaCurrent: tab === current.tab ? "page" : null },
      label,
    ),
  );
  return [
    el("div", "title", el("h1", {}, c.name), health(c.info.status), summary(c.info)),
    el("nav", { ariaLabel: "Views of the collection" }, ...links),
    await current.show(c),
  ];
}

function askForKey() {
  showing.abort();
  if (document.getElementById("key")) {
    return;
  }
  const input = el("input", { id: "key", type: "password", required: true, autocomplete: "current-password" });
  const submit = () => {
    key.set(input.value);
    main.replaceChildren();
    show();
  };
  main.replaceChildren(
    el(
      "section",
      "panel gate",
      el("h1", {}, "This server needs its API key"),
      note("A read-only key will do. It is kept until this tab closes."),
      key.get() && problem("That key is wrong."),
      form(submit, labelled("API key", input, "wide"), el("button", "primary", "Open")),
    ),
  );
  key.forget();
  forget.hidden = true;
  input.focus();
}

/** Gives the focus back to the control that had it, if the new page has one of that id, or else to its heading. */
function refocus(/** @type {string} */ id) {
  const heading = main.querySelector("h1");
  heading?.setAttribute("tabindex", "-1");
  (document.getElementById(id) ?? heading)?.focus();
}

async function show() {
  showing.abort();
  showing = new AbortController();
  const { signal } = showing;
  const route = currentRoute();
  const focused = document.activeElement?.id ?? "";
  let page;
  try {
    page = route.collection
      ? await collectionPage(await openCollection(route.collection, route, signal))
      : await collectionsPage(signal);
  } catch (error) {
    page = [el("div", "title", el("h1", {}, route.collection || "Collections")), problem(error)];
  }
  if (!signal.aborted) {
    document.title = route.collection ? `${route.collection} · segivf` : "segivf";
    forget.hidden = !key.get();
    main.replaceChildren(...page);
    refocus(focused);
  }
}

forget.addEventListener("click", () => {
  key.forget();
  show();
});
addEventListener("keydown", (event) => {
  const first = main.querySelector("input");
  if (event.key === "/" && first && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    first.focus();
  }
});
addEventListener("keyneeded", askForKey);
addEventListener("hashchange", show);
show();

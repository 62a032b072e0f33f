// Uses the console as a person would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launch, open, serve } from "./harness.mjs";

const topics = ["birds", "ships", "stars"];
const oddName = "a & b #1 100%";
const markup = `<img src=x onerror="alert(1)"><script>alert(2)</script>`;
const largeId = "18446744073709551615";
let browser;
let server;

/** The points of each topic lie close together, and far from the others. */
function article(id) {
  const topic = topics[id % 3];
  const title = `Notes on ${topic}${id === 7 ? ", and a lighthouse" : ""}`;
  const dense = topics.map((own, i) => (own === topic ? 1 : 0) + 0.1 * Math.sin(id * id * (i + 1)));
  const vector = { dense, words: { text: title, model: "qdrant/bm25" } };
  return { id, vector, payload: { title, topic, year: 2000 + (id % 30), place: { "post code": id % 2 } } };
}

async function fill(target) {
  await target.send("PUT", "collections/articles", {
    vectors: { dense: { size: 3, distance: "Cosine" } },
    sparse_vectors: { words: { modifier: "idf" } },
  });
  await target.send("PUT", "collections/articles/points", {
    points: Array.from({ length: 90 }, (_, id) => article(id)),
  });
}

before(async () => {
  browser = await launch();
  server = await serve({ flags: ["--audit", "1"] });
  await fill(server);
  const odd = `collections/${encodeURIComponent(oddName)}`;
  await server.send("PUT", odd, { vectors: { size: 2, distance: "Dot" } });
  const payload = JSON.stringify({ [markup]: markup, tag: `${markup}' or 'a`, long: "x".repeat(5000), big: 0 });
  const points = [
    `{"id":${largeId},"vector":[1,0],"payload":${payload.replace(":0}", ":9007199254740993}")}}`,
    `{"id":1,"vector":[1,1],"payload":${payload}}`,
    `{"id":2,"vector":[0,1],"payload":{"tag":"javascript:alert(3)"}}`,
  ];
  await server.send("PUT", `${odd}/points`, `{"points":[${points}]}`);
});

after(() => Promise.all([browser?.close(), server?.stop()]));

const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();
const link = (page, name) => page.getByRole("link", { name, exact: true }).first();
const ids = (page) => page.locator(".columns > section h3").allTextContents();

async function enter(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

test("collections are listed with their health, and found by name", async (t) => {
  const { page } = await open(t, browser, server);
  await page.getByRole("row", { name: "articles Healthy 90 3 Cosine + 1 sparse" }).waitFor();
  await page.getByLabel("Find by name").fill("& B");
  assert.deepEqual(await page.locator("td a").allTextContents(), [oddName]);
});

test("points are paged and filtered, and Back undoes a step", async (t) => {
  const { page } = await open(t, browser, server, { collection: "articles" });
  await heading(page, "90 points");
  await link(page, "Next page").click();
  await heading(page, "39");
  assert.equal((await ids(page))[0], "20");

  await enter(page, "Filter", "year = 2001 or id() = 2");
  await heading(page, "4 points");
  assert.deepEqual(await ids(page), ["1", "2", "31", "61"]);
  await link(page, "stars").click();
  await heading(page, "1 point");
  await page.goBack();
  await heading(page, "4 points");

  await enter(page, "Filter", "year >");
  assert.match(await page.getByRole("alert").textContent(), /at position 7: expected a value/);
  assert.equal(await page.getByLabel("Filter").inputValue(), "year >");
});

test("text is ranked by a sparse vector, or matched in a field", async (t) => {
  const { page } = await open(t, browser, server, { collection: "articles" });
  await enter(page, "Search", "lighthouse ships");
  await page.getByRole("heading", { name: "Best matches" }).waitFor();
  const ranked = await ids(page);
  assert.deepEqual([ranked[0], ranked.length], ["7", 20]);

  await page.locator("#in").selectOption({ label: "title, all words" });
  await page.getByRole("button", { name: "Show" }).click();
  await heading(page, "1 point");
  assert.deepEqual(await ids(page), ["7"]);
});

test("an index that the command made is searched by its text column", async (t) => {
  const own = await serve();
  t.after(() => own.stop());
  const rows = ["a gull over the harbour", "ships in harbours", "stars"].map((body, i) =>
    JSON.stringify({ id: `note-${i}`, vector: [1, i], body }),
  );
  const file = join(own.folder, "notes.jsonl");
  writeFileSync(file, rows.join("\n"));
  execFileSync(
    process.env.SEGIVF,
    ["add", join(own.folder, "notes"), file, "--text", "body", "--language", "english"],
    { stdio: "pipe" },
  );
  const { page } = await open(t, browser, own, { collection: "notes", text: "harbour" });
  await page.getByRole("heading", { name: "Best matches" }).waitFor();
  assert.deepEqual((await page.getByText(/^note-/).allTextContents()).sort(), ["note-0", "note-1"]);
  await link(page, "More like this").click();
  await heading(page, "Example");
  assert.equal((await ids(page)).length, 2);
});

test("more like this keeps the filter, is explained, and is audited", async (t) => {
  const { page } = await open(t, browser, server, { collection: "articles", where: "year < 2010" });
  await link(page, "More like this").click();
  await page.getByRole("heading", { name: "Most like point 0" }).waitFor();
  const body = { query: 0, using: "dense", limit: 20, filter: { must: { key: "year", range: { lt: 2010 } } } };
  const { points } = await server.send("POST", "collections/articles/points/query", body);
  assert.deepEqual(
    await ids(page),
    points.map(({ id }) => String(id)),
  );
  await page.locator("aside").getByText("Notes on birds").waitFor();
  assert.match(await page.locator("aside").innerText(), /Plan\s+exact\s+Estimated recall\s+1\.000/);

  while (!(await server.send("GET", "collections/articles")).audit) {
    await server.send("POST", "collections/articles/points/query", body);
  }
  await page.reload();
  assert.match(await page.locator(".summary").innerText(), /Audited recall\s+1\.000 .* from \d+ audit/);
});

test("the map keeps near vectors together, and colours them by a field", async (t) => {
  const { page } = await open(t, browser, server, { collection: "articles", tab: "map", colour: "topic" });
  await page.locator(".legend").waitFor();
  assert.deepEqual(
    (await page.locator(".legend li").allTextContents()).sort(),
    topics.map((topic) => `${topic}30`),
  );
  const dots = await page
    .locator("circle:not(.ring)")
    .evaluateAll((all) => all.map((dot) => [dot.cx.baseVal.value, dot.cy.baseVal.value, getComputedStyle(dot).color]));
  assert.equal(new Set(dots.map((dot) => dot[2])).size, 3);
  // The sample comes in a random order, and parts of two topics can happen to land side by side.
  const besideItsTopic = dots.filter(([x, y, colour]) => {
    const [, next] = dots.toSorted((a, b) => Math.hypot(a[0] - x, a[1] - y) - Math.hypot(b[0] - x, b[1] - y));
    return next[2] === colour;
  });
  assert.ok(besideItsTopic.length >= 75, `${besideItsTopic.length} of 90 lie beside their topic`);

  await page.getByLabel("Colour by").selectOption("year");
  assert.equal(await page.locator(".legend li").first().textContent(), "2000 to 200518");
  await page.getByRole("application").click();
  await page.locator("aside .point").waitFor();
});

test("payloads and names stay text, and large integers stay exact", async (t) => {
  const { page } = await open(t, browser, server);
  await link(page, oddName).click();
  await heading(page, oddName);
  const card = page.locator(".point", { hasText: largeId });
  await card.getByText("JSON").click();
  assert.match(await card.locator("pre").textContent(), /"big": 9007199254740993/);
  assert.equal(await card.getByText(markup, { exact: true }).count(), 2);
  await link(page, `${markup}' or 'a`).click();
  await heading(page, "2 points");
  assert.equal(await page.locator("main img, main script, main a:not([href^='#'])").count(), 0);

  await card.getByRole("link", { name: "More like this" }).click();
  await page.getByRole("heading", { name: `Most like point ${largeId}` }).waitFor();
  assert.deepEqual(await ids(page), ["1"]);

  await page.goto(`${server.url}/dashboard#${new URLSearchParams({ collection: markup })}`);
  await heading(page, markup);
  await page.getByRole("alert").waitFor();
});

test("the key is asked for and is in no address, and a read-only one can only look", async (t) => {
  const keys = { full: "full-sesame", readOnly: "look-sésame" };
  const locked = await serve({ key: keys.full, flags: ["--read-only-api-key", keys.readOnly] });
  t.after(() => locked.stop());
  await fill(locked);
  const { page, urls } = await open(t, browser, locked, { collection: "articles" });
  await enter(page, "API key", "wrong-sesame");
  await page.getByText("That key is wrong.").waitFor();
  await enter(page, "API key", keys.readOnly);
  await heading(page, "90 points");
  await page.reload();
  await link(page, "Details").click();
  await page.getByRole("button", { name: "Take a snapshot" }).click();
  assert.match(await page.getByRole("alert").textContent(), /read-only/);

  await page.getByRole("button", { name: "Forget the key" }).click();
  await enter(page, "API key", keys.full);
  await page.getByRole("button", { name: "Take a snapshot" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  const [made] = await locked.send("GET", "collections/articles/snapshots");
  assert.deepEqual([download.suggestedFilename(), statSync(await download.path()).size], [made.name, made.size]);

  assert.doesNotMatch([...urls, page.url()].join(), /same/);
  assert.deepEqual(await page.evaluate(() => [localStorage.length, document.cookie]), [0, ""]);
});

test("the keyboard is enough", async (t) => {
  const { page } = await open(t, browser, server);
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  const tabTo = async (name, key = "Tab") => {
    for (let presses = 0; !(await focused()).startsWith(name); presses++) {
      assert.ok(presses < 20, `${key} doesn't reach ${name}`);
      await page.keyboard.press(key);
    }
  };
  await link(page, "articles").waitFor();
  await tabTo("articles");
  await page.keyboard.press("Enter");
  await heading(page, "90 points");
  await page.keyboard.type("/lighthouse\n");
  await page.getByRole("heading", { name: "Best matches" }).waitFor();
  assert.equal(await page.locator(":focus").inputValue(), "lighthouse");

  await tabTo("Map", "Shift+Tab");
  await page.keyboard.press("Enter");
  await page.getByRole("application").waitFor();
  await tabTo("Map of the sample");
  const visited = new Set();
  for (const arrow of ["Right", "Up", "Left", "Left", "Down", "Down"]) {
    await page.keyboard.press(`Arrow${arrow}`);
    visited.add(String(await page.locator("aside h3").allTextContents()));
  }
  visited.delete("");
  assert.ok(visited.size > 1);
  await tabTo("More like this");
  await page.keyboard.press("Enter");
  await heading(page, "Explanation");
});

test("every view fits a narrow screen, in the dark", async (t) => {
  const options = { viewport: { width: 340, height: 700 }, colorScheme: "dark" };
  const { page } = await open(t, browser, server, {}, options);
  for (const [route, last] of [
    [{}, ".health"],
    [{ collection: oddName }, ".bars"],
    [{ collection: oddName, like: largeId }, ".facts"],
    [{ collection: oddName, tab: "map" }, ".legend"],
    [{ collection: "articles", tab: "details" }, "table"],
  ]) {
    await page.goto(`${server.url}/dashboard#${new URLSearchParams(route)}`);
    await page.locator(last).first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340, JSON.stringify(route));
  }
  const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.ok(
    background.match(/\d+/g).every((channel) => channel < 64),
    background,
  );
});

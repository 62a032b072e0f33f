// Starts the binary that SEGIVF names, on loopback, and the browser that CHROMIUM names.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

// Only require looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");

export const launch = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });

export async function serve({ key, flags = [] } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "segivf-console-"));
  const args = ["serve", folder, "--listen", "127.0.0.1:0", "--grpc-listen", "off", ...flags];
  const env = key ? { SEGIVF_API_KEY: key } : {};
  const child = spawn(process.env.SEGIVF, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  const url = await new Promise((resolve, reject) => {
    let log = "";
    createInterface(child.stderr).on("line", (line) => {
      log += line;
      if (line.includes('"listening"')) {
        resolve(JSON.parse(line).url);
      }
    });
    exited.then(() => reject(new Error(`the server did not start: ${log}`)));
  });
  return {
    url,
    folder,
    /** Returns the result of a request that must succeed. A body that is a string is sent as it is. */
    async send(method, path, body) {
      const text = typeof body === "string" ? body : JSON.stringify(body);
      const response = await fetch(`${url}/${path}`, { method, body: text, headers: { "api-key": key ?? "" } });
      const reply = await response.text();
      assert.ok(response.ok, reply);
      return JSON.parse(reply).result;
    },
    async stop() {
      child.kill();
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}

/** Opens the console. The test fails if the page throws, breaks its policy, or asks anything of another server. */
export async function open(t, browser, server, route = {}, options = {}) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  const faults = [];
  const urls = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => urls.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
    assert.deepEqual(
      urls.filter((url) => !url.startsWith(`${server.url}/`)),
      [],
    );
  });
  await page.goto(`${server.url}/dashboard#${new URLSearchParams(route)}`);
  return { page, urls };
}

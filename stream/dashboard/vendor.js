// Copies the page's libraries and their licences into static/vendor, as ES modules. --check only compares them.

import { readFileSync, writeFileSync } from "node:fs";

const read = (path) => readFileSync(`node_modules/${path}`, "utf8").replace(/\n?\/\/# sourceMappingURL=.*\s*$/, "");

const FILES = {
  "preact.js": read("preact/dist/preact.mjs"),
  "preact.d.ts": 'export * from "preact";\n',
  "hooks.js": read("preact/hooks/dist/hooks.mjs").replace('from"preact"', 'from"./preact.js"'),
  "hooks.d.ts": 'export * from "preact/hooks";\n',
  "preact-licence.txt": read("preact/LICENSE"),
  "uplot.js": `${read("uplot/dist/uPlot.iife.min.js")}\nexport default uPlot;\n`,
  "uplot.d.ts": 'import uPlot from "uplot";\nexport default uPlot;\n',
  "uplot.css": read("uplot/dist/uPlot.min.css"),
  "uplot-licence.txt": read("uplot/LICENSE"),
  "leaflet.js": `${read("leaflet/dist/leaflet.js")}\nexport default window.L;\n`,
  "leaflet.d.ts": 'import * as L from "leaflet";\nexport default L;\n',
  "leaflet.css": read("leaflet/dist/leaflet.css"),
  "leaflet-licence.txt": read("leaflet/LICENSE"),
};

for (const [name, text] of Object.entries(FILES)) {
  const [path, wanted] = [`static/vendor/${name}`, text.replaceAll("\r\n", "\n")];
  if (!process.argv.includes("--check")) writeFileSync(path, wanted);
  else if (readFileSync(path, "utf8") !== wanted) throw new Error(`${path} is not the pinned one: npm run vendor`);
}

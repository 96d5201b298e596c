// Writes a Brotli copy of the page's large files, which takes too long to do when the server starts.
// With --check it only makes sure that each copy is current, since another Node may compress to other bytes.
import { readFileSync, writeFileSync } from "node:fs";
import { brotliCompressSync, brotliDecompressSync } from "node:zlib";

for (const name of ["app.js", "app.css", "tools.js"]) {
  const path = `web/dist/${name}`;
  const content = readFileSync(path);
  if (!process.argv.includes("--check")) writeFileSync(`${path}.br`, brotliCompressSync(content));
  else if (!brotliDecompressSync(readFileSync(`${path}.br`)).equals(content)) process.exit(1);
}

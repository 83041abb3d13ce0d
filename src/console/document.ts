import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { HttpResponse } from '../http/messages.js';

/** The whole page in one response, so that it works under any path. It holds no data. */
export function pageResponse(): HttpResponse {
  // The path goes through dist/, so that it also holds when this file runs from its source.
  const built = (name: string): string =>
    readFileSync(new URL(`../../dist/console/${name}`, import.meta.url), 'utf8');
  const [script, style] = [built('page.js'), built('page.css')];
  const allow = (source: string): string => `'sha256-${hash('sha256', source, 'base64')}'`;
  const policy = `default-src 'none'; script-src ${allow(script)}; style-src ${allow(style)}; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`;
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>retrysafe</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body><script type="module">${script}</script></body>
</html>`;
  return {
    status: 200,
    headers: [
      ['Content-Type', 'text/html; charset=utf-8'],
      ['Content-Security-Policy', policy],
      ['Referrer-Policy', 'no-referrer'],
    ],
    body: Buffer.from(html),
  };
}

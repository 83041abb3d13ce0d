import { html } from './markup.js';

export const STYLE = html`<style>
:root { color-scheme: light dark; --text: #1c2128; --soft: #57606a; --line: #d8dee4; --page: #fff; --panel: #f6f8fa;
  --good: #116329; --bad: #b3202c; --doubt: #7d4e00 }
@media (prefers-color-scheme: dark) {
  :root { --text: #e6edf3; --soft: #9da7b3; --line: #30363d; --page: #0d1117; --panel: #161b22;
    --good: #56d364; --bad: #ff7b72; --doubt: #e3b341 }
}
* { box-sizing: border-box }
body { max-width: 68rem; margin: 0 auto; padding: 2rem 1rem; color: var(--text); background: var(--page);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.6rem }
h2 { margin: 0; font-size: 1.15rem }
h3 { margin: 1.4rem 0 .4rem; font-size: 1rem }
p, ol { margin: .4rem 0 }
a { color: inherit }
code, pre { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; font-size: .9em }
pre { margin: 0; padding: .6rem; background: var(--panel); border-radius: 6px; white-space: pre-wrap; font-size: .78rem }
section { margin-top: 2rem; padding: 1.2rem; border: 1px solid var(--line); border-radius: 8px }
table { width: 100%; margin-top: .6rem; border-collapse: collapse }
th, td { padding: .4rem .8rem .4rem 0; border-top: 1px solid var(--line); text-align: left; vertical-align: top }
thead th { border: 0; color: var(--soft); font-size: .85rem }
tbody th { width: 30%; font-weight: 500 }
summary { padding: .25rem 0; cursor: pointer }
.soft { color: var(--soft) }
.lines { white-space: pre-line }
.tag { padding: .05rem .55rem; border: 1px solid; border-radius: 1rem; color: var(--soft); font-size: .8rem;
  font-weight: 600; white-space: nowrap }
.safe, .passed, .yes { color: var(--good) }
.high, .unsafe, .failed, .no { color: var(--bad) }
.medium, .unverified, .inconclusive, .warning, .partly { color: var(--doubt) }
.alert { margin: .8rem 0; padding: .6rem 1rem; border-left: 3px solid var(--bad); background: var(--panel); font-weight: 600 }
.risk-high th { font-weight: 700 }
.risk-high .high { border-color: var(--bad); background: var(--bad); color: var(--page) }
.finding { margin-top: 1rem; padding-left: 1rem; border-left: 3px solid var(--bad) }
.finding h3 { margin-top: 0 }
.exchange { display: grid; grid-template-columns: 1fr 1fr; gap: .3rem .5rem; margin: .4rem 0 .8rem }
.exchange p { grid-column: 1 / -1; margin: 0 }
@media (min-width: 50rem) { .overview td:not(:last-child) { overflow-wrap: normal } }
@media (max-width: 50rem) {
  .exchange { grid-template-columns: 1fr }
  thead { display: none }
  tr { display: block; padding: .4rem 0; border-top: 1px solid var(--line) }
  tbody th, td { display: block; width: auto; padding: .1rem 0; border: 0 }
}
</style>`;

import { type JSX, render } from 'preact';
import { address, visitAddress } from './address.js';
import { connection, takeToken, watchConnection } from './connection.js';
import { MessagesPage } from './messages-page.js';
import { TokenDialog } from './modal.js';
import { OverviewPage } from './overview-page.js';
import { RecordPage } from './record-page.js';
import { RecordsPage } from './records-page.js';
import { NoticeBar, notice } from './status.js';

const PAGES = new Map([
  ['#/records', RecordsPage],
  ['#/record', RecordPage],
  ['#/messages', MessagesPage],
]);
const TABS = {
  Overview: '#/',
  Unknown: '#/records?state=unknown',
  Search: '#/records',
  Messages: '#/messages',
};

function App(): JSX.Element {
  const { path, query, visit } = address.use();
  const Page = PAGES.get(path) ?? OverviewPage;
  const isQueue = Page === RecordsPage && query.get('state') === 'unknown';
  const current = isQueue ? TABS.Unknown : Page === OverviewPage ? TABS.Overview : path;
  return (
    <>
      <header>
        <strong>retrysafe</strong>
        <nav>
          {Object.entries(TABS).map(([name, href]) => (
            <a key={name} href={href} aria-current={href === current ? 'page' : undefined}>
              {name}
            </a>
          ))}
        </nav>
      </header>
      <main tabIndex={-1}>
        <NoticeBar />
        <Page key={visit} query={query} />
      </main>
      {connection.use().state === 'locked' && <TokenDialog />}
    </>
  );
}

addEventListener('hashchange', () => {
  takeToken();
  notice.set(undefined);
  visitAddress();
  document.querySelector('main')?.focus();
});
takeToken();
visitAddress();
render(<App />, document.body);
void watchConnection();

import { runDueWork } from 'retrysafe';
import { flows, ledger, outbox } from '../../../lib/shop';

export async function GET() {
  const published: string[] = [];
  await runDueWork({ ledger, flows, outbox, publisher: async ({ topic }) => void published.push(topic) });
  return Response.json(published);
}

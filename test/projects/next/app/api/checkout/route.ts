import { cookies } from 'next/headers';
import { notFound, redirect } from 'next/navigation';
import { idempotency } from 'retrysafe/web';
import { flows, ledger, ship } from '../../../lib/shop';

export const POST = idempotency({ ledger, scope: 'shop' }, async (request) => {
  const { item } = await request.json();
  if (item === 'unicorn') notFound();
  await flows.start(ship, { key: crypto.randomUUID(), input: item });
  (await cookies()).set('cart', 'empty');
  redirect('/thanks');
});

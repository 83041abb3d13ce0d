import { notFound, redirect } from 'next/navigation';
import { idempotency, transactionOf } from 'retrysafe/web';
import { ledger, orders, transaction } from '../../../lib/shop';

export const POST = idempotency({ ledger, scope: 'shop', transaction }, async (request) => {
  const { item, thanks } = await request.json();
  const [order] = await transactionOf(request, transaction).insert(orders).values({ item }).returning();
  if (item === 'unicorn') notFound();
  if (thanks) redirect(`/thanks;order=${order.id}`);
  return Response.json(order, { status: 201 });
});

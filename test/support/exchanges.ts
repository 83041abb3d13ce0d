/** Stand-ins for two exchanges, after their documented rules. Both fill a reused client order id again. */
import { createHmac, randomUUID, verify } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { CancelByCloidRequest, OrderRequest } from '@nktkas/hyperliquid/api/exchange';
import { createL1ActionHash } from '@nktkas/hyperliquid/signing';
import { recoverTypedDataAddress } from 'viem';
import { serve } from './api.js';

/** `answer` gives a status and a body. While `hidden`, queries lag. `override` replaces the next placement's answer. */
async function startVenue(listen, answer) {
  const venue = { orders: [], posts: [], cancels: [], hidden: false, override: undefined, url: '' };
  const respond = async (request, response) => {
    const [status, body, headers] = await answer(venue, request, await text(request));
    response.writeHead(status, headers).end(JSON.stringify(body));
  };
  venue.url = await listen(
    (request, response) => void respond(request, response).catch(() => response.destroy()),
  );
  return venue;
}

/** `secret` is an HMAC secret, or a public key. */
export function startBinance(apiKey: string, secret, listen = serve) {
  const refuse = (code: number, msg: string, status = 400) => [status, { code, msg }];
  const isSigned = (payload: string, signature: string) =>
    typeof secret === 'string'
      ? createHmac('sha256', secret).update(payload).digest('hex') === signature
      : verify(
          secret.asymmetricKeyType === 'rsa' ? 'sha256' : null,
          Buffer.from(payload),
          secret,
          Buffer.from(signature, 'base64'),
        );

  return startVenue(listen, (venue, request, body) => {
    const [path, query = ''] = request.url.split('?');
    const given = Object.fromEntries(new URLSearchParams(query + body));
    if (path !== '/api/v3/order') return [404, {}];
    if (request.headers['x-mbx-apikey'] !== apiKey)
      return refuse(-2015, `Invalid API-key ${request.headers['x-mbx-apikey']}.`, 401);
    if (!isSigned((query + body).replace(/&signature=.*/, ''), given.signature))
      return refuse(-1022, 'Bad signature.');
    if (Date.now() - Number(given.timestamp) > Number(given.recvWindow))
      return refuse(-1021, 'Outside of the recvWindow.');
    const named = venue.orders.findLast(
      ({ symbol, orderId, clientOrderId }) =>
        symbol === given.symbol &&
        (given.orderId ? String(orderId) === given.orderId : clientOrderId === given.origClientOrderId),
    );
    if (request.method === 'GET')
      return named && !venue.hidden ? [200, { ...named, time: 1 }] : refuse(-2013, 'Order does not exist.');
    if (request.method === 'DELETE') {
      if (!['NEW', 'PARTIALLY_FILLED'].includes(named?.status)) return refuse(-2011, 'Unknown order sent.');
      const origClientOrderId = named.clientOrderId;
      venue.cancels.push(
        Object.assign(named, { status: 'CANCELED', clientOrderId: given.newClientOrderId ?? randomUUID() }),
      );
      return [200, { ...named, origClientOrderId }];
    }
    venue.posts.push(given);
    const clientOrderId = given.newClientOrderId;
    if (!/^[\w-]{1,36}$/.test(clientOrderId)) return refuse(-1100, 'Illegal characters.');
    if (Number(given.quantity) > 100)
      return refuse(-2010, 'Account has insufficient balance for requested action.');
    if (venue.orders.some((item) => item.clientOrderId === clientOrderId && item.status === 'NEW')) {
      return refuse(-2010, 'Duplicate order sent.');
    }
    const filled = given.type === 'MARKET';
    const order = {
      symbol: given.symbol,
      orderId: venue.orders.length + 1,
      clientOrderId,
      status: filled ? 'FILLED' : 'NEW',
      executedQty: filled ? given.quantity : '0',
      cummulativeQuoteQty: '0',
    };
    venue.orders.push(order);
    return venue.override ?? [200, { ...order, transactTime: 1 }];
  });
}

/** `signer` may trade for `user`. Signatures are recovered, over the action as the SDK's own schema orders it. */
export async function startHyperliquid(signer: string, user = signer, listen = serve) {
  const nonces = new Set<number>();
  const refuse = (response: string) => [200, { status: 'err', response }];
  const recover = (request) => {
    const { r, s, v } = request.signature;
    return recoverTypedDataAddress({
      domain: { name: 'Exchange', version: '1', chainId: 1337, verifyingContract: `0x${'0'.repeat(40)}` },
      types: {
        Agent: [
          { name: 'source', type: 'string' },
          { name: 'connectionId', type: 'bytes32' },
        ],
      },
      primaryType: 'Agent',
      message: { source: 'b', connectionId: createL1ActionHash(request) },
      signature: { r, s, v: BigInt(v) },
    });
  };

  const venue = await startVenue(listen, async (self, { url }, body) => {
    const given = JSON.parse(body);
    if (url === '/info') {
      const order =
        given.user === user.toLowerCase() && self.orders.findLast((item) => item.cloid === given.oid);
      return [
        200,
        order && !self.hidden
          ? { status: 'order', order: { order, status: order.status } }
          : { status: 'unknownOid' },
      ];
    }
    self.posts.push(given);
    const request =
      { order: OrderRequest, cancelByCloid: CancelByCloidRequest }[given.action.type]?.['~standard'].validate(
        given,
      ).value ?? given;
    if ((await recover(request)) !== signer) return refuse('User or API Wallet does not exist.');
    if (request.expiresAfter < Date.now() && !venue.ignoresExpiry) return refuse('Action expired.');
    if (nonces.has(request.nonce)) return refuse(`Invalid nonce: duplicate nonce ${request.nonce}`);
    // Only the 100 highest are kept, and a new one must be above the lowest of them.
    if (nonces.size === 100 && request.nonce < Math.min(...nonces))
      return refuse('Invalid nonce: nonce too low');
    if (nonces.add(request.nonce).size > 100) nonces.delete(Math.min(...nonces));
    if (request.action.type === 'noop') return [200, { status: 'ok', response: { type: 'default' } }];
    if (request.action.type === 'cancelByCloid') {
      const order = self.orders.find(
        (item) => item.cloid === request.action.cancels[0].cloid && item.status === 'open',
      );
      if (order) self.cancels.push(Object.assign(order, { status: 'canceled' }));
      const statuses = [
        order ? 'success' : { error: 'Order was never placed, already canceled, or filled.' },
      ];
      return [200, { status: 'ok', response: { type: 'cancel', data: { statuses } } }];
    }

    const [{ c: cloid, s: totalSz, p: avgPx, t }] = request.action.orders;
    const oid = self.orders.length + 1;
    const status = Number(totalSz) > 100 ? 'perpMarginRejected' : t.limit?.tif === 'Ioc' ? 'filled' : 'open';
    self.orders.push({ cloid, oid, status, sz: status === 'filled' ? '0.0' : totalSz });
    const placed = {
      perpMarginRejected: { error: 'Insufficient margin.' },
      filled: { filled: { oid, totalSz, avgPx } },
      open: { resting: { oid } },
    }[status];
    return [200, { status: 'ok', response: { type: 'order', data: { statuses: [placed] } } }];
  });
  return Object.assign(venue, { nonces, ignoresExpiry: false });
}

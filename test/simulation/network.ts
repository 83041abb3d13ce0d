export const LEASE_MS = 1000;

/** Carries calls from a process to a server and back. While `world.faulty`, it delays and loses them. */
export function callOver(world, clock, name: string, serve: () => unknown) {
  const { timeline, random } = world;
  const chance = (fault: string) => world.faulty && random() < 0.03 && world.mark(`${name} ${fault}`);
  const latency = () => (chance('delayed') ? random() * 3 * LEASE_MS : random() * 10);

  return new Promise((resolve, reject) => {
    const breakOff = () => clock.after(random() * 50, () => reject(new Error('connection reset')));
    if (chance('request lost')) return breakOff();
    // The caller hears of the break at once, yet the request may still be on its way.
    const replyLost = chance('reply lost');
    if (replyLost) breakOff();
    timeline.after(latency(), async () => {
      const answer = await serve();
      if (!replyLost) clock.after(latency(), () => resolve(answer));
    });
  });
}

export function remoteStore(world, clock, store) {
  const remote = (method: string) => (argument) =>
    callOver(world, clock, 'store', () => store[method](argument));
  return {
    ...store,
    write: remote('write'),
    read: remote('read'),
    list: remote('list'),
    postpone: remote('postpone'),
    expired: remote('expired'),
  };
}

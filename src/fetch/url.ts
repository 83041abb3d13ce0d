interface Page {
  origin: string;
  /** What relative URLs are resolved against. */
  baseUrl: string;
}

/** The page or worker that this runs in, if it runs in a browser. */
export function currentPage(): Page | undefined {
  const { document, location } = globalThis as {
    document?: { baseURI: string };
    location?: { origin: string; href: string };
  };
  return location && { origin: location.origin, baseUrl: document?.baseURI ?? location.href };
}

/** The absolute URL of a call. */
export function urlOf(input: string | URL): URL {
  const url = new URL(input, currentPage()?.baseUrl);
  // `fetch` refuses this too, but with a message that shows the password.
  if (url.username || url.password) {
    throw new TypeError('A URL cannot hold credentials. Send them in an Authorization header.');
  }
  return url;
}

/** The Fetch standard's "bad ports". They belong to other protocols, so `fetch` never connects to them. */
export const BLOCKED_PORTS = new Set([
  1, 7, 9, 11, 13, 15, 17, 19, 20, 21, 22, 23, 25, 37, 42, 43, 53, 69, 77, 79, 87, 95, 101, 102, 103, 104,
  109, 110, 111, 113, 115, 117, 119, 123, 135, 137, 139, 143, 161, 179, 389, 427, 465, 512, 513, 514, 515,
  526, 530, 531, 532, 540, 548, 554, 556, 563, 587, 601, 636, 989, 990, 993, 995, 1719, 1720, 1723, 2049,
  3659, 4045, 4190, 5060, 5061, 6000, 6566, 6665, 6666, 6667, 6668, 6669, 6679, 6697, 10080,
]);

/** Whether Node's `fetch` never connects to this URL. In a page, a service worker or the host app may still serve it. */
export function isBlockedUrl(href: string): boolean {
  const { protocol, port } = new URL(href);
  return !currentPage() && (!/^https?:$/.test(protocol) || BLOCKED_PORTS.has(Number(port)));
}

/** Some frameworks let a handler answer by throwing. Such a throw is its answer, and no fault. */

/** The `digest` of what `redirect()` and `permanentRedirect()` of Next.js throw. The location may hold semicolons. */
const NEXT_REDIRECT = /^NEXT_REDIRECT;\w+;(?<location>.*);(?<status>30[378]);$/s;
/** The same for `notFound()`, `forbidden()` and `unauthorized()`. */
const NEXT_REFUSAL = /^NEXT_HTTP_ERROR_FALLBACK;(?<status>40[134])$/;

/** The response that the framework would make of `thrown`, if it is an answer. */
export function answerIn(thrown: unknown): Response | undefined {
  if (isResponse(thrown)) return thrown;
  const digest = String(Object(thrown).digest);
  const { status, location } = (NEXT_REDIRECT.exec(digest) ?? NEXT_REFUSAL.exec(digest))?.groups ?? {};
  if (!status) return undefined;
  return new Response(null, { status: Number(status), headers: location ? { location } : {} });
}

/** Not `instanceof`, since servers replace the global class with their own. */
export function isResponse(value: unknown): value is Response {
  return (
    typeof (value as Response | undefined)?.arrayBuffer === 'function' && (value as Response).status >= 200
  );
}

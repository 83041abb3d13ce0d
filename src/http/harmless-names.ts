/**
 * The headers and cookies that say nothing about who is calling or what is asked, and may change between retries.
 *
 * Each is named in full. The same vendors send identity under their prefixes, as in `x-forwarded-user`,
 * `cf-access-client-id` and `cloudfront-viewer-cert-subject`, so a loose pattern here is a leak.
 */

const HEADERS = {
  transport: `host :authority :method :path :scheme connection keep-alive proxy-connection te trailer transfer-encoding
    upgrade http2-settings expect date priority max-forwards early-data alt-used via cdn-loop`,
  // The host's name and the body are in the request's own fingerprint.
  body: 'content-length content-type content-encoding content-md5 content-digest repr-digest digest',
  negotiation: `accept accept-charset accept-encoding accept-language cache-control pragma save-data dnt sec-gpc
    upgrade-insecure-requests sec-fetch-dest sec-fetch-mode sec-fetch-site sec-fetch-user sec-fetch-storage-access
    user-agent x-requested-with referer device-memory downlink dpr ect rtt viewport-width`,
  forwarding: `forwarded x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-proto x-forwarded-scheme
    x-forwarded-server x-forwarded-ssl x-original-forwarded-for x-scheme x-url-scheme front-end-https x-real-ip
    x-client-ip client-ip true-client-ip x-cluster-client-ip x-envoy-external-address x-envoy-internal
    x-envoy-decorator-operation x-envoy-expected-rq-timeout-ms x-request-start x-queue-start connect-time
    total-route-time`,
  cdn: `cf-ray cf-connecting-ip cf-connecting-ipv6 cf-pseudo-ipv4 cf-ipcountry cf-visitor x-amz-cf-id
    cloudfront-forwarded-proto fastly-client-ip fastly-ff fastly-ssl x-timer x-varnish akamai-origin-hop fly-client-ip
    fly-forwarded-port fly-forwarded-proto fly-forwarded-ssl fly-region fly-request-id x-azure-ref x-azure-clientip
    x-azure-socketip x-azure-requestchain x-appgw-trace-id x-arr-log-id x-client-port x-vercel-id
    x-vercel-forwarded-for x-vercel-proxied-for x-nf-request-id x-nf-client-connection-ip rndr-id do-connecting-ip`,
  tracing: `traceparent tracestate baggage b3 x-b3-traceid x-b3-spanid x-b3-parentspanid x-b3-sampled x-b3-flags
    uber-trace-id x-ot-span-context x-amzn-trace-id x-cloud-trace-context grpc-trace-bin sentry-trace newrelic
    elastic-apm-traceparent x-datadog-trace-id x-datadog-parent-id x-datadog-sampling-priority x-datadog-origin
    x-datadog-tags x-dynatrace x-instana-t x-instana-s x-instana-l x-honeycomb-trace sw8 request-id x-request-id
    x-correlation-id correlation-id x-trace-id x-span-id x-ms-client-request-id x-kong-request-id`,
  retries: `idempotency-key retrysafe-attempt retrysafe-attempt-id retrysafe-operation-id x-retry-count retry-count
    x-retry-attempt retry-attempt x-envoy-attempt-count amz-sdk-request amz-sdk-invocation-id amz-sdk-retry
    x-goog-api-client grpc-timeout grpc-previous-rpc-attempts x-stripe-client-telemetry x-stripe-client-user-agent`,
  // These come with a session cookie, which does count, and are masked anew for each page.
  csrf: 'x-csrf-token x-csrftoken x-xsrf-token csrf-token xsrf-token requestverificationtoken',
};

const HEADER_NAMES = new Set(Object.values(HEADERS).flatMap((names) => names.split(/\s+/)));
const PLACE =
  'city|continent|country|country-name|country-region|country-region-name|latitude|longitude|postal-code';
const HEADER_FAMILIES = new RegExp(
  `^(?:${[
    'sec-ch-(?:ua(?:-[a-z\\d-]+)?|prefers-[a-z-]+|dpr|width|viewport-(?:width|height)|device-memory)',
    'x-stainless-(?:retry-count|timeout|read-timeout|lang|package-version|os|arch|runtime|runtime-version|async)',
    `cloudfront-(?:is-[a-z]+-viewer|viewer-(?:address|asn|http-version|tls|metro-code|time-zone|${PLACE}))`,
    `x-vercel-ip-(?:as-number|timezone|${PLACE})`,
  ].join('|')})$`,
);

const COOKIES = new RegExp(
  `^(?:${[
    // CDNs and load balancers
    '__cf_bm|__cflb|_cfuvid|cf_clearance|AWSALB(?:TG)?(?:CORS)?|AWSELB(?:CORS)?|GCLB|GCILB|INGRESSCOOKIE|SERVERID|ROUTEID',
    'ARRAffinity(?:SameSite)?|ApplicationGatewayAffinity(?:CORS)?|ASLBSA(?:CORS)?|ak_bmsc|bm_s[vz]|_abck',
    // Analytics
    '_ga|_ga_[A-Z\\d]+|_gid|_gat|_gat_(?:gtag_)?(?:UA|G)[-_][A-Z\\d_-]+|_gcl_(?:au|aw|dc|gb|gs)|_gac_(?:UA-[\\d-]+|gb_\\d+)',
    '__utm[abctvz]|_fb[pc]|_hjSession(?:User)?_\\d+|_pk_(?:id|ses|ref)\\.\\d+\\.[\\da-f]+|_clck|_clsk|_uet[sv]id|_ttp|_dd_s',
    'ajs_anonymous_id|(?:amp|AMP)_[\\da-f]{6,10}|mp_[\\da-f]{32}_mixpanel|ph_phc_\\w+_posthog|__hs(?:tc|sc|src)|hubspotutk',
    // CSRF
    'csrftoken|csrf_token|_csrf|XSRF-TOKEN|\\.AspNetCore\\.Antiforgery\\.[\\w-]+',
  ].join('|')})$`,
);

const CREDENTIAL =
  /auth|token|key|secret|pass|pwd|credential|sess|sid$|jwt|oidc|cert|user|login|email|principal|client|tenant|account|merchant|customer|org|shop|store|company|workspace|team|project|app[-_]?id/i;
const NOT_CREDENTIAL = /[cx]srf|captcha/i;

export function isHarmlessHeader(lowerCaseName: string): boolean {
  return HEADER_NAMES.has(lowerCaseName) || HEADER_FAMILIES.test(lowerCaseName);
}

export function isHarmlessCookie(name: string): boolean {
  return COOKIES.test(name);
}

/** For the few places where something would otherwise be ignored, such as a query parameter on a route's `ignore`. */
export function looksLikeCredential(name: string): boolean {
  return CREDENTIAL.test(name) && !NOT_CREDENTIAL.test(name);
}

import * as z from 'zod';
import { address, choice, json, list, listOf, origin, text, variable } from './fields.ts';

/** The name of a variable, never its value: this setting is shown wherever a service's configuration is. */
const variableName = z
  .string({ error: 'must name the environment variable that holds the secret' })
  .trim()
  .regex(/^[A-Z_][A-Z0-9_]*$/, { error: 'must be the name of an environment variable, such as DOCENT_SECRET_CRM' });
const word = z.string().trim().min(1);
const headerName = word.regex(/^[\w-]+$/, { error: 'must be a header name' });
const scopes = listOf(z.array(word).min(1)).optional();
const audience = word.optional();
/** Whether an ID token goes along in `X-Serverless-Authorization`. By default it does on `run.app`. */
const idToken = z.boolean().optional();

const oneKindOfToken = [
  (auth: { audience?: string; scopes?: string[] }): boolean => !(auth.audience && auth.scopes),
  'takes an audience (for an ID token) or scopes (for an access token), not both',
] as const;

// Built only if the setting is used, since every function reads its settings on a cold start.
export const serverAuth = z.lazy(() =>
  z.discriminatedUnion('type', [
    z.strictObject({ type: z.literal('none') }),
    z.strictObject({ type: z.literal('id-token'), audience }),
    z.strictObject({ type: z.literal('access-token'), idToken }),
    z.strictObject({ type: z.literal('bearer'), secret: variableName, idToken }),
    z.strictObject({
      type: z.literal('api-key'),
      header: headerName.default('x-api-key'),
      secret: variableName,
      idToken,
    }),
    z.strictObject({
      type: z.literal('headers'),
      headers: z
        .record(headerName, variableName)
        .refine((headers) => Object.keys(headers).length > 0, 'must name a header'),
      idToken,
    }),
    z.strictObject({ type: z.literal('user'), idToken }),
    z.strictObject({
      type: z.literal('basic'),
      username: word.regex(/^[^:]+$/, { error: 'cannot hold a colon' }),
      secret: variableName,
      idToken,
    }),
    z.strictObject({
      type: z.literal('oauth2'),
      tokenUrl: z.url({ protocol: /^https?$/ }),
      clientId: word,
      secret: variableName,
      clientAuth: choice(['basic', 'body']).default('basic'),
      scopes,
      audience,
      idToken,
    }),
    z
      .strictObject({ type: z.literal('service-account'), secret: variableName.optional(), audience, scopes, idToken })
      .refine(...oneKindOfToken)
      .refine((auth) => !auth.secret || auth.audience || auth.scopes, 'needs an audience or scopes to go with its key'),
    z
      .strictObject({ type: z.literal('impersonate'), serviceAccount: z.email(), audience, scopes, idToken })
      .refine(...oneKindOfToken),
  ]),
);

export type ServerAuth = z.output<typeof serverAuth>;

const withLowerCaseType = z
  .looseObject({ type: z.string().trim().toLowerCase() })
  .transform((auth): unknown => auth)
  .pipe(serverAuth);

/** The form in which addresses are compared: no login, fragment or trailing slash. Without a path, it is an origin. */
export function serverAddressOf({ origin, pathname, search }: URL): string {
  return origin + pathname.replace(/\/+$/, '') + search;
}

const authByAddress = z.record(z.string(), withLowerCaseType).transform((entries, context) => {
  const byAddress: Record<string, ServerAuth> = {};
  for (const [key, auth] of Object.entries(entries)) {
    const { data } = address().safeParse(key.trim());
    const server = data && serverAddressOf(new URL(data));
    if (!server) context.addIssue('must be keyed by origins or addresses, such as https://mcp.example.com');
    else if (server in byAddress)
      context.addIssue(`names ${server.split('?')[0]} twice, but it can have one credential`);
    else byAddress[server] = auth;
  }
  return byAddress;
});

/** An email or a pattern, also as IAM writes it. */
export const emailPattern = text()
  .toLowerCase()
  .transform((member) => member.replace(/^(!?)(user|serviceaccount):/, '$1'))
  .refine(
    (email) => /[@*]/.test(email) && !/[\s:;]/.test(email),
    'must be an email, or a pattern such as *@example.com',
  );

export const authSettings = {
  inboundAuth: choice(['google', 'off'])
    .default('google')
    .meta(
      variable(
        'DOCENT_INBOUND_AUTH',
        '`google` checks every caller. `off` lets in anyone who asks for localhost, and is refused on Cloud Run.',
      ),
    ),
  serviceUrl: origin()
    .optional()
    .meta(variable('DOCENT_SERVICE_URL', "The function's own origin, which is the audience of its callers' tokens.")),
  audiences: list(text())
    .default([])
    .meta(variable('DOCENT_AUDIENCES', 'Further audiences to accept, such as a custom audience.')),
  iapAudience: text()
    .optional()
    .meta(
      variable(
        'DOCENT_IAP_AUDIENCE',
        'The audience of IAP assertions. By default it follows from a `DOCENT_SERVICE_URL` on `run.app`.',
      ),
    ),
  allowedCallers: list(emailPattern)
    .default([])
    .meta(
      variable(
        'DOCENT_ALLOWED_CALLERS',
        'The only emails, besides operators, that may call; `*` matches anything. Needed off Cloud Run.',
      ),
    ),
  operators: list(emailPattern)
    .default([])
    .meta(variable('DOCENT_OPERATORS', 'The emails that may refresh and approve; `*` matches anything.')),
  serverAuth: json(authByAddress)
    .default({})
    .meta(
      variable(
        'DOCENT_SERVER_AUTH',
        "A JSON object from a server's address, or a whole origin, to its credential. What is named here is also trusted.",
      ),
    ),
  trustedOrigins: list(origin())
    .default([])
    .meta(
      variable(
        'DOCENT_TRUSTED_ORIGINS',
        'MCP server origins to use although they are plain HTTP, loopback or private.',
      ),
    ),
  googleServers: list(text())
    .default([])
    .meta(
      variable(
        'DOCENT_GOOGLE_SERVERS',
        "Google's own MCP servers to use, by product (`bigquery`), host or URN; `*` matches anything.",
      ),
    ),
  consentUrl: address()
    .optional()
    .meta(
      variable(
        'DOCENT_CONSENT_URL',
        'Where a browser lands after consent if the binding does not say. Default `DOCENT_SERVICE_URL/consent`.',
      ),
    ),
  idTokenCertsUrl: address()
    .optional()
    .meta(
      variable(
        'DOCENT_ID_TOKEN_CERTS_URL',
        "The keys of a token issuer of your own, to be trusted in place of Google's.",
      ),
    ),
  iapKeysUrl: address()
    .default('https://www.gstatic.com/iap/verify/public_key')
    .meta(variable('DOCENT_IAP_KEYS_URL', 'The keys that sign IAP assertions.')),
  iamCredentialsUrl: address()
    .default('https://iamcredentials.googleapis.com')
    .meta(variable('DOCENT_IAM_CREDENTIALS_URL', 'The endpoint for impersonating a service account.')),
  agentIdentityUrl: address()
    .default('https://agentidentitycredentials.googleapis.com')
    .meta(variable('DOCENT_AGENT_IDENTITY_URL', "The Agent Identity endpoint for users' credentials.")),
  iamConnectorUrl: address()
    .default('https://iamconnectorcredentials.googleapis.com')
    .meta(variable('DOCENT_IAM_CONNECTOR_URL', "The IAM Connector endpoint for users' credentials.")),
};

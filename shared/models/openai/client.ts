// OpenAI's SDK, on Docent's fetch and credentials.

import OpenAI, { APIConnectionError, APIError } from 'openai';
import {
  authenticatedFetch,
  type CredentialProvider,
  staticTokenProvider,
  withoutTraceOfCredentials,
} from '../../auth/index.ts';
import type { Settings } from '../../config/index.ts';
import { VERTEX_ORIGIN } from '../../config/openai.ts';
import { type Fetch, httpFetch, retryAfterIn } from '../../http/index.ts';
import { clip, HOUR, isJsonObject, type JsonObject, tryParseJson } from '../../platform/index.ts';
import type { Refusal } from '../model.ts';
import { MAX_RESPONSE_BYTES } from '../reply.ts';

const OPENAI_URL = 'https://api.openai.com/v1';

export class EndpointError extends Error implements Refusal {
  override readonly name = 'EndpointError';
  readonly status: number;
  readonly code: string | undefined;
  readonly detail: string;
  /** In seconds. */
  readonly retryAfter: number | undefined;

  /** Servers differ in where they put their words: in `error.message`, `error`, `message` or `detail`. */
  constructor(status: number, body: unknown, retryAfter?: number) {
    const [outer] = [body].flat();
    const inner = isJsonObject(outer) ? (outer.error ?? outer) : outer;
    const fields: JsonObject = isJsonObject(inner) ? inner : { message: inner };
    const words = fields.message ?? fields.detail ?? '';
    const detail = clip(typeof words === 'string' ? words.trim() : JSON.stringify(words), 500);
    super(`The model's endpoint answered ${status}: ${detail}`);
    this.status = status;
    this.code = [fields.code, fields.type].find((code) => typeof code === 'string');
    this.detail = detail;
    this.retryAfter = retryAfter;
  }
}

/** Carries an error through the SDK, which would replace one whose message mentions a timeout. */
class FetchFailure extends Error {
  readonly original: unknown;

  constructor(original: unknown) {
    super('The request failed.');
    this.original = original;
  }
}

export function createOpenAi(settings: Settings, accessToken: CredentialProvider, plainFetch = httpFetch): OpenAI {
  const { openAiBaseUrl = OPENAI_URL, openAiApiKey: key } = settings;
  const { origin, searchParams } = new URL(openAiBaseUrl);
  const isVertex = VERTEX_ORIGIN.test(origin);
  const credential = key ? staticTokenProvider(key) : isVertex ? accessToken : undefined;
  const fetch = credential ? authenticatedFetch(credential, plainFetch) : plainFetch;
  return new OpenAI({
    // The SDK appends its paths to the text, so a query, such as Azure's version, has to go apart.
    baseURL: openAiBaseUrl.split('?')[0],
    defaultQuery: Object.fromEntries(searchParams),
    fetch: successesOf(fetch) as typeof globalThis.fetch,
    // The fetch adds the credential. The SDK insists on a key, and would look for the rest in the environment.
    apiKey: 'unused',
    defaultHeaders: { authorization: null },
    adminAPIKey: null,
    organization: null,
    project: null,
    // Retries, time limits and logs are Docent's, and the same for every provider.
    maxRetries: 0,
    timeout: HOUR,
    logLevel: 'off',
  });
}

function successesOf(fetch: Fetch): Fetch {
  return async (url, init) => {
    try {
      const response = await fetch(url, { ...init, maxResponseBytes: MAX_RESPONSE_BYTES });
      if (response.ok) return response;
      // Some endpoints quote the key that they refuse.
      const text = withoutTraceOfCredentials(await response.text(), response);
      throw new EndpointError(response.status, tryParseJson(text) ?? text, retryAfterIn(response.headers));
    } catch (error) {
      throw new FetchFailure(error);
    }
  };
}

/** The failure behind one of the SDK's errors. */
export function causeOf(error: unknown): unknown {
  if (error instanceof APIConnectionError && error.cause instanceof FetchFailure) return error.cause.original;
  return error instanceof APIError && error.error ? errorInReply(error.error) : error;
}

/** For an error that comes after the status 200, as one in the middle of a stream does. */
export function errorInReply(error: unknown): EndpointError {
  const code = isJsonObject(error) ? Number(error.code) : 0;
  return new EndpointError(code >= 400 && code < 600 ? code : 500, { error });
}

// Gemini's SDK, on Docent's fetch and credentials. Reach it with `import()`.

import { GoogleGenAI, type GoogleGenAIOptions } from '@google/genai';
import { createParser, type EventSourceParser } from 'eventsource-parser';
import { PassThroughClient } from 'google-auth-library';
import { authenticatedFetch, type CredentialProvider } from '../../auth/index.ts';
import type { Settings } from '../../config/index.ts';
import { type Fetch, GoogleApiError, httpFetch } from '../../http/index.ts';
import { isJsonObject, markNumbers, merged, tryParseJson } from '../../platform/index.ts';
import { MAX_RESPONSE_BYTES } from '../reply.ts';

export interface Gemini {
  readonly models: GoogleGenAI['models'];
  /** The `gen_ai.provider.name` of its spans. */
  readonly provider: 'gcp.vertex_ai' | 'gcp.gemini';
}

export type GeminiBackend = 'vertex' | 'api-key';

export function createGemini(backend: GeminiBackend, settings: Settings, accessToken: CredentialProvider): Gemini {
  return backend === 'vertex'
    ? { provider: 'gcp.vertex_ai', models: new GoogleGenAI(vertexOptions(settings, accessToken)).models }
    : { provider: 'gcp.gemini', models: new GoogleGenAI(apiKeyOptions(settings)).models };
}

function vertexOptions(settings: Settings, accessToken: CredentialProvider): GoogleGenAIOptions {
  const baseUrl = settings.vertexBaseUrl ?? settings.geminiBaseUrl;
  return {
    enterprise: true,
    project: settings.project,
    location: settings.modelLocation,
    // The fetch adds the token that the registry and Firestore use too, so the SDK must not look for its own.
    googleAuthOptions: { authClient: new PassThroughClient() },
    httpOptions: httpOptions(authenticatedFetch(accessToken), baseUrl),
  };
}

function apiKeyOptions(settings: Settings): GoogleGenAIOptions {
  return {
    enterprise: false,
    apiKey: settings.geminiApiKey ?? settings.googleApiKey,
    httpOptions: httpOptions(httpFetch, settings.geminiBaseUrl),
  };
}

function httpOptions(fetch: Fetch, baseUrl: string | undefined): GoogleGenAIOptions['httpOptions'] {
  return { fetch: readableBySdk(fetch) as typeof globalThis.fetch, ...(baseUrl && { baseUrl }) };
}

/** The SDK would only copy a reply's headers into a field that Docent does not read. */
const NO_HEADERS = new Headers();

/**
 * The SDK drops a refusal's headers, rounds long numbers, and loses text from any event stream that is not framed just as
 * Google frames it. So it gets only successes, with such numbers marked, and with one plain line for each event.
 */
function readableBySdk(fetch: Fetch): Fetch {
  return async (url, init) => {
    const response = await fetch(url, merged(init, { maxResponseBytes: MAX_RESPONSE_BYTES }));
    if (!response.ok) throw new GoogleApiError('Gemini', response, tryParseJson(await response.text()));
    const { ok, status, statusText } = response;
    const json = async (): Promise<unknown> => JSON.parse(markNumbers(await response.text()));
    const body = String(url).includes('alt=sse') ? response.body?.pipeThrough(reframed()) : undefined;
    // All that the SDK reads of a response. A real one takes longer to make than a small reply takes to arrive.
    return { ok, status, statusText, headers: NO_HEADERS, json, body } as Response;
  };
}

function reframed(): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  let parser: EventSourceParser;
  let strayText = '';
  const failIfError = (text: string): void => {
    const body = tryParseJson(text);
    if (!isJsonObject(body) || !isJsonObject(body.error)) return;
    throw new GoogleApiError('Gemini', { status: Number(body.error.code) || 500, headers: new Headers() }, body);
  };
  return new TransformStream({
    start(output) {
      parser = createParser({
        onEvent({ data }) {
          if (data.includes('"error"')) failIfError(data);
          if (/^\s*\{/.test(data)) output.enqueue(Buffer.from(`data: ${markNumbers(data).replaceAll('\n', ' ')}\n\n`));
        },
        // Gemini ends a stream that fails midway with bare JSON.
        onError({ line = '' }) {
          strayText += line;
        },
      });
    },
    transform: (chunk) => parser.feed(decoder.decode(chunk, { stream: true })),
    flush() {
      parser.feed('\n\n');
      failIfError(strayText);
    },
  });
}

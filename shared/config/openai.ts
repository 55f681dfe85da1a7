import { address, text, variable } from './fields.ts';

/** Global, regional and multi-region. A dedicated endpoint's host is not among them, since it may be anyone's. */
export const VERTEX_ORIGIN =
  /^https:\/\/(?:(?:[a-z]+-[a-z]+\d+-)?aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com$/;

export const openAiSettings = {
  openAiBaseUrl: address()
    .transform((url) => url.replace(/(\/chat\/completions)?\/*(?=\?|$)/i, ''))
    .optional()
    .meta(
      variable(
        'OPENAI_BASE_URL',
        "The endpoint of `openai/` models, such as `http://localhost:11434/v1` for Ollama. With a key alone, OpenAI's own.",
      ),
    ),
  openAiApiKey: text()
    .optional()
    .meta(variable('OPENAI_API_KEY', "That endpoint's key. Ollama and Vertex AI need none.")),
};

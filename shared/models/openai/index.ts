// The adapter for OpenAI-compatible endpoints. This file loads the rest, and the SDK, when they are first needed.

import type { CredentialProvider } from '../../auth/index.ts';
import { type Settings, SettingsError, variableOf } from '../../config/index.ts';
import { lazyModel, type Model } from '../model.ts';

/** The endpoint's own name for the model, if the name is of the form `openai/NAME`. */
export function openAiModelIn(name: string): string | undefined {
  return /^openai\/(.+)/i.exec(name)?.[1];
}

export function requireOpenAiEndpoint({ openAiBaseUrl, openAiApiKey }: Settings): void {
  if (openAiBaseUrl ?? openAiApiKey) return;
  throw new SettingsError(
    `Set ${variableOf('openAiBaseUrl')} to the model's endpoint, such as http://localhost:11434/v1 for Ollama, or ${variableOf('openAiApiKey')} to use OpenAI's own.`,
  );
}

export function lazyOpenAi(name: string, settings: Settings, accessToken: CredentialProvider): Model {
  return lazyModel(name, {
    checkSettings: () => requireOpenAiEndpoint(settings),
    load: async () =>
      (await import('./generate.ts')).openAiGenerate({ ...settings, model: openAiModelIn(name) ?? name }, accessToken),
  });
}

// Where a deployment's model runs.

import type { Settings } from '../../shared/config/index.ts';
import { openAiModelIn } from '../../shared/models/openai/index.ts';
import { usageError } from '../cli/errors.ts';

/** A model that is not named here is let through, and the deploy's first question shows whether it is served. */
const SERVED_IN: Readonly<Record<string, readonly string[]>> = { 'gemini-3.8-flash': ['global', 'us', 'eu'] };

/** Nothing, where the setting's own default is right. */
export function defaultModelLocation(region: string): string | undefined {
  return region.startsWith('europe-') ? 'eu' : undefined;
}

/** Each once: those of the agents, and one that is named for writing examples. */
export function modelsOf({ model: byDefault, examplesModel, config }: Settings): string[] {
  const forExamples = examplesModel && examplesModel.toLowerCase() !== 'off' ? [examplesModel] : [];
  return [...new Set([...[...config.agents.values()].map(({ model = byDefault }) => model), ...forExamples])];
}

export function checkModelLocation(settings: Settings): void {
  for (const model of modelsOf(settings)) requireServed(model, settings.modelLocation);
}

function requireServed(model: string, modelLocation: string): void {
  const locations = SERVED_IN[model.slice(model.lastIndexOf('/') + 1).toLowerCase()];
  if (!locations || openAiModelIn(model) || locations.includes(modelLocation)) return;
  throw usageError(
    `Vertex AI does not serve ${model} in ${modelLocation}.`,
    `Pass --model-location, or set deploy.modelLocation, with one of: ${locations.join(', ')}.`,
  );
}

export function describeModels(settings: Settings, region: string, usesVertex: boolean): string[] {
  // Unless another is named, the default model writes the examples, even if no agent uses it.
  const models = new Set([...modelsOf(settings), ...(settings.examplesModel ? [] : [settings.model])]);
  return [...models].map((model) => describeModel({ ...settings, model }, region, usesVertex));
}

function describeModel({ model, modelLocation, openAiBaseUrl }: Settings, region: string, usesVertex: boolean): string {
  if (openAiModelIn(model)) return `The model ${model} runs at ${openAiBaseUrl ?? 'OpenAI'}.`;
  if (!usesVertex) return `The model ${model} runs on the Gemini API, which may process requests anywhere.`;
  const where = `The model ${model} runs on Vertex AI in ${modelLocation}`;
  if (modelLocation !== 'global') return `${where}.`;
  const nearer = defaultModelLocation(region);
  return `${where}, which may process requests anywhere.${nearer ? ` --model-location ${nearer} changes that.` : ''}`;
}

import type { Part, Pending } from '../../../shared/agent/protocol.ts';

import {
  approversOf,
  askAboutPause,
  type Conversation,
  openConversation,
  repliesTo,
  runTurn,
  stillWaiting,
  throwIfFailed,
} from '../conversation.ts';
import { EXIT, reportError } from '../errors.ts';
import { untilInterrupted } from '../interrupt.ts';
import { isInteractive, openPrompt, type Prompt } from '../prompt.ts';
import { type AgentConnection, type TargetOptions, withTarget } from '../target.ts';
import { errColors, note, tell } from '../terminal.ts';
import { createTurnView, type TurnView } from '../turn-view.ts';

interface ChatOptions extends TargetOptions {
  readonly session?: string;
}

const FAREWELL = /^\/?(exit|quit)$/i;

export async function chat(options: ChatOptions): Promise<void> {
  await withTarget(options, 'talk', async (target) => {
    const conversation = await openConversation(target.client, options.session);
    if (isInteractive()) await greet(target, conversation);
    const prompt = openPrompt();
    try {
      const pending = await converse(conversation, prompt);
      if (pending.length > 0) throw stillWaiting(pending, conversation.sessionId, target);
    } finally {
      prompt.close();
    }
  });
}

async function greet({ client, where }: AgentConnection, { sessionId }: Conversation): Promise<void> {
  const { model, examples } = await client.info();
  note(`Talking to ${model}${where ? ` in conversation ${sessionId}` : ''}. Ctrl-C stops a reply, and Ctrl-D leaves.`);
  if (examples[0]) note(`Try: ${examples[0]}`);
}

/** Takes questions until the input ends, and gives what the last turn was left waiting for. */
async function converse(conversation: Conversation, prompt: Prompt): Promise<readonly Pending[]> {
  const view = createTurnView({ streaming: true });
  let { pending } = conversation;
  const replies = await repliesTo(pending, (open) => askAboutPause(prompt, open));
  if (replies.length > 0) pending = await takeTurn(conversation, replies, { prompt, view });
  for (;;) {
    if (isInteractive()) tell();
    if (pending.some(approversOf)) note('Another question withdraws that call. Leave now to keep it waiting.');
    const line = await prompt.read(errColors.cyan('> '));
    if (line === undefined || FAREWELL.test(line)) return pending;
    if (line) pending = await takeTurn(conversation, [{ text: line }], { prompt, view });
  }
}

/** A turn that fails or is stopped does not end the conversation. */
function takeTurn(
  conversation: Conversation,
  message: readonly Part[],
  { prompt, view }: { readonly prompt: Prompt; readonly view: TurnView },
): Promise<readonly Pending[]> {
  return untilInterrupted(async (signal) => {
    try {
      const decide = (open: Pending): Promise<Part | undefined> => askAboutPause(prompt, open);
      const result = await runTurn(conversation, message, { view, decide, signal });
      throwIfFailed(result);
      return result.pending ?? [];
    } catch (error) {
      if (!signal.aborted) process.exitCode = reportError(error);
      else if (isInteractive()) note('Stopped.');
      else process.exit(EXIT.interrupted);
      return [];
    }
  });
}

import { buffer } from 'node:stream/consumers';
import { type AskResponse, approvalAnswer, type Part, type Pending } from '../../../shared/agent/protocol.ts';
import { decodeText } from '../../../shared/config/text-file.ts';
import {
  approversOf,
  askAboutPause,
  type Conversation,
  describePause,
  openConversation,
  runTurn,
  stillWaiting,
  throwIfFailed,
} from '../conversation.ts';
import { EXIT, usageError } from '../errors.ts';
import { untilInterrupted } from '../interrupt.ts';
import { isInteractive, openPrompt } from '../prompt.ts';
import { type AgentConnection, type TargetOptions, withTarget } from '../target.ts';
import { plain, print, printJson } from '../terminal.ts';
import { createTurnView } from '../turn-view.ts';

interface AskOptions extends TargetOptions {
  readonly session?: string;
  readonly approve?: readonly string[];
  readonly yes?: boolean;
  readonly json?: boolean;
}

export async function ask(words: readonly string[], options: AskOptions): Promise<void> {
  const { session, approve, json } = options;
  if (approve && (!session || words.length > 0)) {
    throw usageError('--approve continues a paused turn.', 'Give it a --session, and no question.');
  }
  const question = approve ? '' : await readQuestion(words);

  await withTarget(options, 'talk', async (target) => {
    const conversation = await openConversation(target.client, session);
    const message = approve ? approvalsOf(conversation, approve) : [{ text: question }];
    // A pipe gets the answer alone, without what the model says on the way to it.
    const view = createTurnView({ streaming: process.stdout.isTTY === true && !json });
    const result = await untilInterrupted((signal) =>
      runTurn(conversation, message, { view, signal, decide: (pending) => decide(pending, options) }).catch(
        (error: unknown) => (signal.aborted ? process.exit(EXIT.interrupted) : Promise.reject(error)),
      ),
    );
    if (json) printJson(result);
    else if (!view.streaming && result.answer) print(plain(result.answer).trimEnd());
    throwIfFailed(result);
    throwIfPaused(result, target);
  });
}

async function readQuestion(words: readonly string[]): Promise<string> {
  const fromStdin = words.length === 0 && !process.stdin.isTTY;
  const question = (fromStdin ? decodeText(await buffer(process.stdin), 'The question') : words.join(' ')).trim();
  if (question) return question;
  throw usageError('There is no question.', 'For example: docent ask "How many animals are in the zoo?"');
}

function approvalsOf({ pending }: Conversation, ids: readonly string[]): Part[] {
  return ids.map((id) => {
    if (pending.some((open) => open.type === 'approval' && open.id === id)) return approvalAnswer(id, true);
    throw usageError(`No call with the id ${id} is waiting for approval in this conversation.`);
  });
}

async function decide(pending: Pending, { yes }: AskOptions): Promise<Part | undefined> {
  if (approversOf(pending)) return undefined;
  if (yes && pending.type === 'approval') return approvalAnswer(pending.id, true);
  if (!isInteractive()) return undefined;
  const prompt = openPrompt();
  try {
    return await askAboutPause(prompt, pending);
  } finally {
    prompt.close();
  }
}

function throwIfPaused({ pending, sessionId }: AskResponse, target: AgentConnection): void {
  if (!pending) return;
  pending.filter((open) => !isInteractive() || approversOf(open)).forEach(describePause);
  throw stillWaiting(pending, sessionId, target);
}

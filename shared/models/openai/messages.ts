// Messages in the form of Chat Completions, and under the rules of the strictest chat templates.

import type {
  ChatCompletionContentPart,
  ChatCompletionMessageFunctionToolCall,
  ChatCompletionMessageParam,
} from 'openai/resources/chat/completions';
import { clip, stringifyJson } from '../../platform/index.ts';
import { type Attachment, type Message, type MessagePart, ModelError, readableText } from '../model.ts';
import { TEXT_TYPE } from '../results.ts';
import type { ToolNames } from './tools.ts';

const AUDIO_FORMATS = new Map<string, 'wav' | 'mp3'>([
  ['audio/wav', 'wav'],
  ['audio/x-wav', 'wav'],
  ['audio/mpeg', 'mp3'],
  ['audio/mp3', 'mp3'],
]);

/** Without `withEarlierMedia`, only a question that is being asked now keeps its pictures, sound and PDFs. */
export function chatOf(
  messages: readonly Message[],
  { names, withEarlierMedia }: { names: ToolNames; withEarlierMedia: boolean },
): ChatCompletionMessageParam[] {
  let [calls, results] = [0, 0];
  const newest = messages.at(-1);
  const isNew = new Set(newest?.role === 'user' ? newest.parts : []);
  const contentOf = (part: MessagePart): ChatCompletionContentPart | [] => {
    if (part.type === 'call') return [];
    if (part.type === 'text') return part.text ? { type: 'text', text: clip(part.text) } : [];
    const content = part.type === 'attachment' ? attachmentOf(part) : undefined;
    if (content && (withEarlierMedia || isNew.has(part) || content.type === 'text')) return content;
    if (!isNew.has(part)) return { type: 'text', text: noteOn(part) };
    const what =
      part.type === 'file' ? "a gs:// address. Send the file's data instead" : `a file of type ${part.mimeType}`;
    throw new ModelError('other', `This model cannot read ${what}.`);
  };

  return alternating(messages).flatMap((message): ChatCompletionMessageParam | ChatCompletionMessageParam[] => {
    if (message.role === 'tool') {
      return message.results.map(({ response, attachments = [] }) => ({
        role: 'tool',
        tool_call_id: callId(++results),
        content: [stringifyJson(response), ...attachments.map(noteOn)].join('\n'),
      }));
    }
    if (message.role === 'user') {
      const content = message.parts.flatMap(contentOf);
      // Not every server takes a list of parts.
      const texts = content.flatMap((part) => (part.type === 'text' ? part.text : []));
      return { role: 'user', content: texts.length === content.length ? texts.join('\n\n') : content };
    }
    const toolCalls = message.parts.flatMap((part): ChatCompletionMessageFunctionToolCall | [] => {
      if (part.type !== 'call') return [];
      const call = { name: names.aliasOf(part.name), arguments: stringifyJson(part.args) };
      return { id: callId(++calls), type: 'function', function: call };
    });
    const content = clip(readableText(message.parts));
    return { role: 'assistant', content, ...(toolCalls.length > 0 && { tool_calls: toolCalls }) };
  });
}

/** Stored ids may be another provider's, too long, or used twice. Nine letters and digits suit every endpoint. */
function callId(number: number): string {
  return `call${String(number).padStart(5, '0')}`;
}

const NO_ANSWER: Message = { role: 'assistant', parts: [{ type: 'text', text: '(No answer was given.)' }] };

/**
 * Many templates refuse a history that does not start with the user, an empty message, one role twice in a row, and the
 * user straight after a tool.
 */
function alternating(messages: readonly Message[]): Message[] {
  const joined: Message[] = [];
  for (const message of messages.slice(messages.findIndex(({ role }) => role === 'user'))) {
    const last = joined.at(-1);
    if (message.role === 'tool') joined.push(message);
    else if (message.role === 'assistant' && !hasSomethingToSay(message.parts)) continue;
    else if (last?.role === message.role)
      joined[joined.length - 1] = { ...last, parts: [...last.parts, ...message.parts] };
    else if (last?.role === 'tool' && message.role === 'user') joined.push(NO_ANSWER, message);
    else joined.push(message);
  }
  return joined;
}

function hasSomethingToSay(parts: readonly MessagePart[]): boolean {
  return readableText(parts) !== '' || parts.some(({ type }) => type === 'call');
}

function attachmentOf({ mimeType, data }: Attachment): ChatCompletionContentPart | undefined {
  const bytes = Buffer.from(data, 'base64');
  if (TEXT_TYPE.test(mimeType)) return { type: 'text', text: `(An attachment of type ${mimeType}:)\n${bytes}` };
  // Callers may send the URL-safe alphabet, which a data address does not take.
  const base64 = bytes.toString('base64');
  const url = `data:${mimeType};base64,${base64}`;
  if (mimeType.startsWith('image/')) return { type: 'image_url', image_url: { url } };
  if (mimeType === 'application/pdf') return { type: 'file', file: { filename: 'attachment.pdf', file_data: url } };
  const format = AUDIO_FORMATS.get(mimeType);
  return format && { type: 'input_audio', input_audio: { format, data: base64 } };
}

function noteOn({ mimeType }: Pick<Attachment, 'mimeType'>): string {
  return `(An attachment of type ${mimeType} is left out, as this model cannot read it.)`;
}

import { retryAfterOf } from '../http/index.ts';
import { ModelError, type ModelErrorKind } from '../models/model.ts';
import { DocentError } from '../platform/index.ts';
import { StoreUnavailableError } from '../store/index.ts';
import { log } from '../telemetry/index.ts';
import type { AgentEvent } from './protocol.ts';

/** A provider's own reasons for withholding an answer, such as `SAFETY`, are codes too. */
const FAILURE_CODES = [
  'CANCELLED',
  'CONSENT_FAILED',
  'CONTEXT_FULL',
  'CUT_OFF',
  'DENIED',
  'DISCOVERY_FAILED',
  'INTERNAL',
  'INTERRUPTED',
  'INVALID_ANSWER',
  'LIMIT_REACHED',
  'MAX_TOKENS',
  'MODEL_ERROR',
  'MODEL_REJECTED',
  'MODEL_UNAVAILABLE',
  'PROMPT_BLOCKED',
  'QUOTA_EXHAUSTED',
  'STEP_LIMIT',
  'STORE_UNAVAILABLE',
  'TURN_TIMEOUT',
  'UNUSABLE_REPLY',
] as const;

export type FailureCode = (typeof FAILURE_CODES)[number];

const CODE_BY_KIND: Readonly<Record<ModelErrorKind, FailureCode>> = {
  unavailable: 'MODEL_UNAVAILABLE',
  quota: 'QUOTA_EXHAUSTED',
  credential: 'MODEL_ERROR',
  declaration: 'MODEL_ERROR',
  history: 'MODEL_REJECTED',
  context: 'CONTEXT_FULL',
  blocked: 'PROMPT_BLOCKED',
  'output-limit': 'MAX_TOKENS',
  unusable: 'UNUSABLE_REPLY',
  other: 'MODEL_ERROR',
};

/** Ends a turn with an error event. The session stays usable, and the message is meant for the user. */
export class TurnFailure extends Error {
  override readonly name = 'TurnFailure';
  readonly code: FailureCode;

  constructor(code: FailureCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The last event of a turn that ended without an answer. */
export function failureEvent(error: unknown): Pick<AgentEvent, 'errorCode' | 'errorMessage' | 'customMetadata'> {
  if (error instanceof DocentError && error.code === 'rate-limited')
    return {
      errorCode: 'LIMIT_REACHED',
      errorMessage: error.message,
      customMetadata: { retryAfter: error.retryAfter },
    };
  if (error instanceof StoreUnavailableError) return { errorCode: 'STORE_UNAVAILABLE', errorMessage: error.message };
  if (!(error instanceof TurnFailure || error instanceof ModelError)) {
    // With the lease lost, storing this event fails as well, and the caller is told that instead.
    if (!(error instanceof DocentError)) log.error('The turn failed.', { error });
    return { errorCode: 'INTERNAL', errorMessage: 'Internal error. The service log has the cause.' };
  }
  const code = error instanceof TurnFailure ? error.code : (error.finishReason ?? CODE_BY_KIND[error.kind]);
  if (code !== 'CANCELLED') log.warning('The turn ended without an answer.', { code, error });
  const wait = error instanceof ModelError && isRetryable(code) ? retryAfterOf(error.cause) : undefined;
  return {
    errorCode: code,
    errorMessage: error.message,
    ...(wait && { customMetadata: { retryAfter: Math.ceil(wait) } }),
  };
}

/** Whether the same request may well work if it is sent again. */
export function isRetryable(code: string): boolean {
  return [
    'CANCELLED',
    'DISCOVERY_FAILED',
    'INTERNAL',
    'INVALID_ANSWER',
    'LIMIT_REACHED',
    'MODEL_UNAVAILABLE',
    'QUOTA_EXHAUSTED',
    'STORE_UNAVAILABLE',
    'TURN_TIMEOUT',
  ].includes(code);
}

/** Whether the model refused the conversation itself, and so may well refuse it again. */
export function refusedTheConversation(code: string | undefined): boolean {
  return code === 'MODEL_REJECTED' || code === 'PROMPT_BLOCKED';
}

/** Whether a hook or the model objected to this one exchange, which must then not be sent again as it is. */
export function withheldTheAnswer(code: string | undefined): boolean {
  const saysNothingOfTheQuestion = ['RECITATION', 'LANGUAGE', 'OTHER', ...FAILURE_CODES];
  return code === 'DENIED' || (code !== undefined && !saysNothingOfTheQuestion.includes(code));
}

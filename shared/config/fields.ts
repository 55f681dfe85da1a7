import * as z from 'zod';

const TRUE_WORDS = ['true', '1', 'yes', 'on'];
const FALSE_WORDS = ['false', '0', 'no', 'off'];

/** Ties a setting to its environment variable, and to its line in the manual. */
export function variable(name: string, description: string): { variable: string; description: string } {
  return { variable: name, description };
}

export const text = (): z.ZodString => z.string();

export function flag(): z.ZodType<boolean, string> {
  return z.stringbool({ truthy: TRUE_WORDS, falsy: FALSE_WORDS, error: 'must be true or false' });
}

export function choice<const T extends readonly [string, ...string[]]>(values: T): z.ZodType<T[number], string> {
  return z
    .string()
    .toLowerCase()
    .pipe(z.enum(values, { error: `must be one of ${values.join(', ')}` }) as z.ZodType<T[number], string>);
}

export function wholeNumber(min: number, max: number): z.ZodType<number, string> {
  const error = `must be a whole number from ${min} to ${max}`;
  return z
    .string()
    .regex(/^\d+$/, { error })
    .transform(Number)
    .pipe(z.number().min(min, { error }).max(max, { error }));
}

const UNIT_MILLISECONDS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86400e3 };

/** Such as `90s`, `15m` or `24h`, as milliseconds. A bare number counts seconds. */
export function duration(): z.ZodType<number, string> {
  return z
    .string()
    .transform((value) => {
      const [, amount, unit = 's'] = /^(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?$/.exec(value.toLowerCase()) ?? [];
      return Math.round(Number(amount) * (UNIT_MILLISECONDS[unit] ?? 0));
    })
    .refine((milliseconds) => milliseconds > 0, { error: 'must be a duration such as 90s, 15m, 24h or 7d' });
}

/** A duration that a timer waits for. No Cloud Run request lasts longer than an hour. */
export function timeLimit(): z.ZodType<number, string> {
  return duration().refine((milliseconds) => milliseconds <= 3600e3, { error: 'must be at most 1h' });
}

/** An http or https address, without its trailing slash. */
export function address(): z.ZodType<string, string> {
  return z
    .string()
    .refine((value) => /^https?:\/\//i.test(value) && URL.canParse(value), {
      error: 'must be an address that starts with http:// or https://',
    })
    .transform((value) => {
      const url = new URL(value);
      return url.search ? url.href : url.href.replace(/\/+$/, '');
    });
}

/** A list of one may be written without brackets. */
export function listOf<T>(list: z.ZodType<T[]>): z.ZodType<T[]> {
  return z.preprocess((value) => (value === null ? value : [value].flat()), list).meta({ oneOrMore: true });
}

export function origin(): z.ZodType<string, string> {
  return address().transform((value) => new URL(value).origin);
}

/** Items separated by commas or line breaks. */
export function list<T>(item: z.ZodType<T, string>): z.ZodType<T[], string> {
  return z
    .string()
    .transform((value) => value.split(/[,\n]/).flatMap((entry) => entry.trim() || []))
    .pipe(z.array(item));
}

export function json<T>(schema: z.ZodType<T>): z.ZodType<T, string> {
  return z
    .string()
    .transform((value, context): unknown => {
      try {
        return JSON.parse(value);
      } catch {
        context.addIssue('must be valid JSON');
        return z.NEVER;
      }
    })
    .pipe(schema);
}

/** The form in which keys are compared, so that `forward_user` and `ForwardUser` both mean `forwardUser`. */
export const plainKey = (key: unknown): string =>
  String(key)
    .toLowerCase()
    .replace(/[\s_-]/g, '');

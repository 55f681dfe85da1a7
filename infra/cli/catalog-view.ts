import { serviceIdOf } from '../../shared/discovery/records.ts';
import type { CredentialKind, HeldChange, HeldDifference, ServerView } from '../../shared/discovery/views.ts';
import { lineChanges, linesOf } from '../../shared/platform/diff.ts';
import { DAY, HOUR, MINUTE, now, SECOND, shownAddress } from '../../shared/platform/index.ts';
import { usageError } from './errors.ts';
import { type Colors, counted, oneLine, outColors, visible } from './terminal.ts';

const CREDENTIALS: Readonly<Record<CredentialKind, string>> = {
  none: 'none',
  'id-token': 'ID token',
  'access-token': 'access token',
  configured: 'from DOCENT_SERVER_AUTH',
  'per-user': "each user's own",
};
const MAX_NAME_COLUMN = 32;

/** The one server that `wanted` names, or without it all. */
export function selectServers(servers: readonly ServerView[], wanted: string | undefined): readonly ServerView[] {
  return wanted === undefined ? servers : [selectServer(servers, wanted)];
}

/** The server that the user means by `wanted`: a name, a whole id or its last part, or an address with or without `/mcp`. */
export function selectServer<T extends Pick<ServerView, 'id' | 'name' | 'url'>>(
  servers: readonly T[],
  wanted: string,
): T {
  const key = wanted.trim().toLowerCase();
  const bare = (address: string): string => address.toLowerCase().replace(/^https?:\/\/|(\/mcp)?\/*$/g, '');
  const matches = servers.filter(
    ({ id, name, url }) =>
      [id, name, serviceIdOf(id)].some((label) => label.toLowerCase() === key) ||
      // The catalog shows an address without its query.
      (url !== '' && [key, shownAddress(key)].some((address) => bare(url) === bare(address))),
  );
  const [match] = matches;
  if (match && matches.length === 1) return match;
  if (matches.length === 0) throw usageError(`No server is called "${wanted}".`, '`docent catalog` lists them.');
  const ids = matches.map(({ id }) => oneLine(id)).join('\n');
  throw usageError(`Several servers are called "${wanted}".`, `Name one by its id:\n${ids}`);
}

export function relativeTime(time: number): string {
  const units = [
    ['day', DAY],
    ['hour', HOUR],
    ['minute', MINUTE],
    ['second', SECOND],
  ] as const;
  const offset = time - now();
  const [unit, length] = units.find(([, size]) => Math.abs(offset) >= size) ?? ['second', SECOND];
  return new Intl.RelativeTimeFormat('en', { numeric: unit === 'second' ? 'auto' : 'always' }).format(
    Math.round(offset / length),
    unit,
  );
}

export function serverLines(server: ServerView): string[] {
  const { bold, dim, green, yellow, red } = outColors;
  const paint = { ok: green, stale: yellow, 'needs-consent': yellow, unreachable: red, excluded: dim }[server.health];
  const health = (paint ?? yellow)(oneLine(server.health));
  const facts: Array<readonly [string, string | number | undefined]> = [
    ['reason', server.reason],
    ['address', server.url],
    ['id', server.id !== server.url ? server.id : undefined],
    ['credential', CREDENTIALS[server.credential]],
    ['protocol', server.protocolVersion],
    ['listed', server.listedAt && relativeTime(server.listedAt)],
    ['expires', server.expiresAt && relativeTime(server.expiresAt)],
    ...server.leftOut.map(({ tool, reason }) => ['left out', `${tool}: ${reason}`] as const),
  ];
  return [
    `${bold(oneLine(server.name))}  ${health}  ${counted(server.tools.length, 'tool')}`,
    ...facts.flatMap(([label, value]) => (value ? `  ${dim(label.padEnd(10))}  ${oneLine(String(value))}` : [])),
    ...toolLines(server),
    ...(server.held ? heldLines(server.held, outColors) : []),
  ];
}

function toolLines({ tools }: ServerView): string[] {
  const column = tools.reduce((widest, { tool }) => Math.max(widest, Math.min(tool.length, MAX_NAME_COLUMN)), 0);
  const room = Math.max((process.stdout.columns || 120) - column - 14, 20);
  return tools.map(({ tool, permission, description }) => {
    const label = permission === 'ask' ? outColors.yellow('ask  ') : 'allow';
    return `    ${oneLine(tool).padEnd(column)}  ${label}  ${outColors.dim(oneLine(description, room))}`;
  });
}

/** All of a held change, uncut and with invisible characters spelt out: approving accepts exactly this. */
export function heldLines({ digest, differences }: HeldChange, colors: Colors): string[] {
  return [
    `  ${colors.yellow('Held change')} with the digest ${oneLine(digest)}`,
    ...differences.flatMap((difference) => [
      `  ${colors.bold(oneLine(visible(`${difference.kind}: ${difference.subject}`)))}`,
      ...differenceLines(difference, colors),
    ]),
  ];
}

function differenceLines({ before, after }: HeldDifference, { green, red, dim }: Colors): string[] {
  return lineChanges(linesOf(before), linesOf(after)).flatMap(({ value, added, removed }) => {
    const [sign, paint] = added ? ['+', green] : removed ? ['-', red] : [' ', dim];
    return value.map((line) => paint(`  ${sign} ${visible(line)}`));
  });
}

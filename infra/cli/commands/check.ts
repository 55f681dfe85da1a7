import { ConfigError, type ConfigFault } from '../../../shared/config/config-reader.ts';
import { CONFIG_FILE, readSettings, SettingsError } from '../../../shared/config/index.ts';
import { shownPath } from '../../../shared/config/text-file.ts';
import { idleRules } from '../../../shared/discovery/idle-rules.ts';
import { DocentError } from '../../../shared/platform/index.ts';
import { deployFaults } from '../../deploy/file.ts';
import { type Access, accessOf, type PlacedRule, type ToolAccess } from '../check/access.ts';
import { type Survey, surveyTools } from '../check/survey.ts';
import { shadowedRules, unknownArguments, unsetSecrets, unusedGroups } from '../check/warnings.ts';
import { EXIT, usageError } from '../errors.ts';
import { configPathOf, LocalConfig } from '../local-config.ts';
import { type LocalOptions, startLocalRun } from '../local-run.ts';
import { counted, oneLine, outColors, print, printJson, tableLines } from '../terminal.ts';

interface CheckOptions extends LocalOptions {
  readonly as?: string;
  readonly json?: boolean;
}

interface Report {
  readonly file: string;
  readonly faults: readonly ConfigFault[];
  readonly warnings: readonly ConfigFault[];
  readonly unlisted: Survey['unlisted'];
  readonly access?: Access;
}

const MOST_LISTED_ALIKE = 20;

export async function check(options: CheckOptions): Promise<void> {
  const path = configPathOf(options) ?? options.mcpConfig;
  if (!path)
    throw usageError(`This folder has no ${CONFIG_FILE}.`, '`docent init` writes one, and --config names another.');
  const report = {
    file: shownPath(path),
    faults: [],
    warnings: [],
    unlisted: [],
    ...(await examine(options).catch(asFaults)),
  };
  if (options.json) printJson(report);
  else print([...reportLines(report), ...(report.access ? accessLines(report.access) : [])].join('\n'));
  if (report.faults.length > 0) process.exitCode = EXIT.usage;
}

function asFaults(error: unknown): Partial<Report> {
  if (error instanceof ConfigError) return { file: error.source, faults: error.faults };
  const isOfInput = error instanceof SettingsError || (error instanceof DocentError && error.code === 'invalid');
  if (!isOfInput) throw error;
  return { faults: error.message.split('\n').map((message) => ({ message })) };
}

async function examine(options: CheckOptions): Promise<Partial<Report>> {
  const config = await new LocalConfig(options).read();
  const settings = readSettings(process.env, config);
  const system = await startLocalRun({ ...options, logLevel: 'off' }, config);
  const survey = await surveyTools(system.runtime()).finally(system.close);
  const warnings = [
    ...idleRules(config, survey.servers),
    ...shadowedRules(config),
    ...unknownArguments(config, survey.tools),
    ...unusedGroups(config),
    ...unsetSecrets(settings),
    ...deployFaults(config),
  ]
    .map(({ path, message }) => ({ line: config.file?.lineOf(path) || undefined, message }))
    .sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
  return {
    warnings,
    unlisted: survey.unlisted,
    access: options.as ? accessOf(options.as, settings, survey) : undefined,
  };
}

function reportLines({ file, faults, warnings, unlisted }: Report): string[] {
  const { red, yellow, dim } = outColors;
  const lineOf = (label: string, { line, message }: ConfigFault): string =>
    `${oneLine(file)}${line ? `:${line}` : ''}: ${label} ${oneLine(message)}`;
  if (faults.length > 0)
    return [...faults.map((fault) => lineOf(red('error:'), fault)), `${counted(faults.length, 'fault')}.`];
  return [
    ...warnings.map((warning) => lineOf(yellow('warning:'), warning)),
    ...unlisted.map(({ server, reason }) =>
      oneLine(`${server} could not be asked for its tools, so rules for it are not checked: ${reason}`),
    ),
    `${oneLine(file)} has no faults, and ${warnings.length > 0 ? counted(warnings.length, 'warning') : 'no warnings'}${unlisted.length > 0 ? `, but ${counted(unlisted.length, 'server')} could not be asked` : ''}.`,
    dim("A deployment's Agent Registry was not asked. `docent catalog --project ID` checks the rules against it."),
  ];
}

function accessLines({ person, groups, isDelegate, approves, agents }: Access): string[] {
  const placeOf = ({ rule, line }: Pick<PlacedRule, 'rule' | 'line'>): string =>
    `${rule}${line ? `, line ${line}` : ''}`;
  const rowOf = (name: string, { effect, when, approvers, ...place }: PlacedRule, index: number): string[] => {
    const byMark = effect === 'allow' ? 'marked read-only' : 'not known to be read-only';
    const terms = [approvers?.join(' or '), when ? `when ${when}` : index > 0 && 'otherwise'];
    return [
      index === 0 ? name : '',
      [effect, ...terms].filter(Boolean).join(' '),
      place.rule ? placeOf(place) : byMark,
    ];
  };
  return [
    '',
    oneLine(`${person} is in ${groups.length > 0 ? groups.map((name) => `group:${name}`).join(', ') : 'no group'}.`),
    ...(isDelegate ? ['They are a delegate: where they name a user, the rules for that user apply.'] : []),
    ...approves.map((place) => `They may approve other people's calls under ${placeOf(place)}.`),
    ...agents.flatMap(({ agent, mayUse, line, tools }) => [
      '',
      outColors.bold(`Agent ${agent}`) +
        (mayUse ? '' : ` is not for them (${placeOf({ rule: `agents.${agent}.who`, line })}).`),
      ...tableLines(
        folded(tools).flatMap(({ name, decisions }) => decisions.map((each, index) => rowOf(name, each, index))),
      ).map((row) => `  ${row}`),
    ]),
  ];
}

/** A large server gets one entry if the same rules decide for all of its tools, as when an agent has none of them. */
function folded(tools: readonly ToolAccess[]): Array<Pick<ToolAccess, 'decisions'> & { name: string }> {
  const byServer = new Map<string, [ToolAccess, ...ToolAccess[]]>();
  for (const each of tools) byServer.get(each.server)?.push(each) ?? byServer.set(each.server, [each]);
  return [...byServer].flatMap(([server, own]) => {
    const [{ decisions: first }] = own;
    const isAlike = ({ decisions }: ToolAccess): boolean =>
      decisions.length === first.length &&
      decisions.every(
        ({ rule, effect }, index) => rule && rule === first[index]?.rule && effect === first[index].effect,
      );
    return own.length > MOST_LISTED_ALIKE && own.every(isAlike)
      ? { name: `${server} (all ${own.length} tools)`, decisions: first }
      : own.map(({ tool, decisions }) => ({ name: `${server}/${tool}`, decisions }));
  });
}

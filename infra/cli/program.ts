// The commands, their options and their help.

import { readFileSync, statSync } from 'node:fs';
import { Command, Option } from 'commander';
import { VERSION } from '../../shared/platform/index.ts';
import { addCloudCommands, addRegistryCommands } from './cloud/commands.ts';
import { usageError } from './errors.ts';
import { addEvalCommand } from './eval/command.ts';
import { addGovernanceCommands } from './governance-commands.ts';
import {
  LOCAL_OPTIONS,
  looksLikeCommand,
  parseText,
  repeated,
  USE_A_COMMAND,
  wholeNumberFrom,
  withAgent,
  withExamples,
  withFresh,
  withLocalOptions,
  withTargetOptions,
} from './options.ts';

const FOOTER = `
Settings come from the environment, ./.env and ./docent.yaml. Without GEMINI_API_KEY
or GOOGLE_GENAI_USE_ENTERPRISE=true, a local run uses a small offline model.

Exit codes: 0 done, 1 failed, 2 wrong usage or setting, 3 waiting for an
approval or a consent, 130 interrupted.`;

/** Each action imports its own code, so that a command loads only what it uses. */
export function createProgram(): Command {
  const program = new Command('docent')
    .description('A Gemini agent that finds its MCP tools at run time.')
    .version(VERSION, '-v, --version', 'print the version')
    .showHelpAfterError('Add --help for the options and examples.')
    .exitOverride()
    .hook('preSubcommand', refuseCommandLine)
    .hook('preAction', enterFolder)
    .hook('preAction', loadEnvFile);
  withExamples(program, ['dev', 'ask "How many animals are in the zoo?"', 'deploy --project my-project']);
  program.addHelpText('after', FOOTER);
  addTalkingCommands(program.commandsGroup('Use the agent:'));
  addMcpCommand(program);
  addEvalCommand(program);
  addCatalogCommands(program.commandsGroup('Operate discovery:'));
  addRegistryCommands(program);
  addGovernanceCommands(program.commandsGroup('Govern it:'));
  addCloudCommands(program.commandsGroup('Run it on Google Cloud:'));
  addDoctorCommand(program);
  return program.commandsGroup('More:').helpCommand(true);
}

function addTalkingCommands(program: Command): void {
  const dev = program
    .command('dev')
    .description('run the whole system on this machine')
    .option('--port <number>', "the agent's port; 0 takes any free one", wholeNumberFrom(0, 65535), 8080)
    .option('--json', 'print the addresses as JSON')
    .action(async (options) => (await import('./commands/dev.ts')).dev(options));
  withExamples(withFresh(withLocalOptions(dev)), [
    'dev',
    'dev --demo',
    'dev --no-zoo --server http://localhost:3001/mcp',
    'dev --no-zoo --mcp-config .vscode/mcp.json',
  ]);

  const ask = program
    .command('ask')
    .description('ask one question, and print the answer')
    .argument('[question...]', 'without it, the question is read from stdin')
    .option('--session <id>', 'continue this conversation, or start one with this id', parseText)
    .option('--approve <id>', 'approve a paused call of the --session (repeatable)', repeated(parseText))
    .option('-y, --yes', 'approve every call of this turn that is yours to approve, without asking')
    .option('--json', 'print {answer, sessionId, events, pending?}')
    .action(async (words, options) => (await import('./commands/ask.ts')).ask(words, options));
  withExamples(withTargetOptions(withFresh(withLocalOptions(withAgent(ask)))), [
    'ask "Which is the oldest lion?"',
    'ask "Where does it live?" --url localhost:8080 --session visit',
    'ask "How many penguins are there?" --project my-project --json',
  ]);

  const chat = program
    .command('chat')
    .description('hold a conversation')
    .option('--session <id>', 'continue this conversation, or start one with this id', parseText)
    .action(async (options) => (await import('./commands/chat.ts')).chat(options));
  withExamples(withTargetOptions(withFresh(withLocalOptions(withAgent(chat)))), [
    'chat',
    'chat --demo',
    'chat --project my-project',
  ]);
}

function addMcpCommand(program: Command): void {
  const mcp = program
    .command('mcp')
    .description("give an editor or assistant the agent's tools, as an MCP server on stdio")
    .option('--folder <path>', 'work in this folder, with its .env, docent.yaml and state', parseText)
    .option('--print-config', 'print the settings for the usual clients')
    .action(async (options) => (await import('./commands/mcp.ts')).mcp(options));
  withExamples(withAgent(withTargetOptions(withLocalOptions(mcp))), ['mcp --project my-project --print-config']);
}

function addCatalogCommands(program: Command): void {
  const catalog = program
    .command('catalog')
    .description("show each server's health, tools and held changes")
    .argument('[server]', 'only this server, by name or id')
    .option('--json', 'print the catalog as JSON')
    .action(async (server, options) => (await import('./commands/catalog.ts')).catalog(server, options));
  withExamples(withTargetOptions(withLocalOptions(withAgent(catalog))), [
    'catalog',
    'catalog --project my-project --json',
  ]);

  const search = program
    .command('search')
    .description('show the tools that a question would mount')
    .argument('[query...]', 'without it, each line of stdin is a query')
    .addOption(
      new Option('--catalog <file>', 'search this JSON file of servers, or a tools/list result')
        .argParser(parseText)
        .conflicts(['url', 'project', 'agent', 'as', ...LOCAL_OPTIONS]),
    )
    .option('--limit <number>', 'show only the best of them', wholeNumberFrom(1, 100_000))
    .option('--json', 'print one line of [{server, tool, score}] for each query')
    .action(async (words, options) => (await import('./commands/search.ts')).search(words, options));
  withExamples(withTargetOptions(withLocalOptions(withAgent(search))), [
    'search "oldest lion"',
    'search --catalog tools.json --json < questions.txt',
  ]);

  const refresh = program
    .command('refresh')
    .description('read the registry and every server again now')
    .option('--json', 'print the report as JSON')
    .action(async (options) => (await import('./commands/refresh.ts')).refresh(options));
  withExamples(withTargetOptions(withLocalOptions(refresh)), ['refresh', 'refresh --project my-project']);

  const approve = program
    .command('approve')
    .description("review and accept held changes to servers' tools, and new servers")
    .argument('[server]', 'only this server, by name or id')
    .option('--digest <digest>', 'accept the change with this digest, and no other, without asking', parseText)
    .option('-y, --yes', 'accept whatever is held now without asking')
    .option('--json', 'print what was accepted as JSON')
    .action(async (server, options) => (await import('./commands/approve.ts')).approve(server, options));
  withExamples(withTargetOptions(withLocalOptions(approve)), [
    'approve',
    'approve billing --digest DIGEST --project my-project',
  ]);
}

function addDoctorCommand(program: Command): void {
  const doctor = program
    .command('doctor')
    .description('check a deployment or the local settings, with real requests to the model')
    .option('--json', 'print [{check, status, detail, fix?}]')
    .action(async (options) => (await import('./commands/doctor.ts')).doctor(options));
  withExamples(withTargetOptions(withLocalOptions(withAgent(doctor))), [
    'doctor --no-zoo --server http://localhost:3001/mcp',
    'doctor --project my-project',
  ]);
}

/** Without quotes, the words of `register npx -y …` would be taken for options and arguments too many. */
function refuseCommandLine({ args }: Command): void {
  const [name, ...words] = args;
  const first = words.find((word) => word !== '--') ?? '';
  if (name === 'register' && !first.startsWith('-') && looksLikeCommand(first.trim()))
    throw usageError('register takes an address, not a command.', USE_A_COMMAND);
}

function enterFolder(_: Command, action: Command): void {
  const { folder } = action.opts<{ folder?: string }>();
  if (!folder) return;
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw usageError(`There is no folder ${folder}.`);
  process.chdir(folder);
}

const ENV_FILE = '.env';
const SETTING_PREFIX = /^(?!DOCENT_SECRET_)(DOCENT|FIRESTORE|GEMINI|GOOGLE|MCP|OPENAI|OTEL)_/i;

/** Adds the variables of `./.env` to the environment. One that is already set wins, even if it is empty. */
async function loadEnvFile(): Promise<void> {
  // Python users often have a folder of this name.
  if (statSync(ENV_FILE, { throwIfNoEntry: false })?.isDirectory() !== false) return;
  const { parse } = (await import('dotenv')).default;
  const { decodeText } = await import('../../shared/config/text-file.ts');
  for (const [name, value] of Object.entries(parse(decodeText(readFileSync(ENV_FILE), ENV_FILE)))) {
    process.env[SETTING_PREFIX.test(name) ? name.toUpperCase() : name] ??= value;
  }
}

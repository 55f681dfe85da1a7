// YAML text as data, with the line of each part. A deployed function reads JSON, and never loads this.

import { isCollection, isMap, isNode, isPair, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { messageOf } from '../platform/index.ts';
import type { ConfigFile } from './config.ts';
import { plainKey } from './fields.ts';

export interface ParsedYaml extends Pick<ConfigFile, 'lineOf'> {
  readonly value: unknown;
  readonly faults: ReadonlyArray<{ readonly line: number; readonly message: string }>;
}

const QUOTE_IT = 'A value that starts with * or ! must stand in quotes.';

/** Up to a line's value, where a web page's no-break spaces stand for spaces. */
const LINE_START = /^[ \u00a0-]*(?:[\w$-]+:\u00a0)?/gm;
/** A count such as 2.000 is two to YAML, and two thousand to half of Europe. */
const COUNT_KEY = /(perday|perminute|tokens|bytes)$/;

export function parseYaml(typed: string): ParsedYaml {
  // The parser takes a lone CR for text, so one comment at the top would swallow every rule.
  const text = typed.replace(/\r\n?/g, '\n').replace(LINE_START, (start) => start.replaceAll('\u00a0', ' '));
  const lineCounter = new LineCounter();
  // Its pretty errors quote the line, which may hold a secret that was put there by mistake.
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, stringKeys: true });
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line;
  const faults = new Map<number, string>();
  const addFault = (offset: number | undefined, message: string): void =>
    void (faults.has(lineAt(offset)) || faults.set(lineAt(offset), message));

  for (const { index } of text.matchAll(/^```/gm)) addFault(index, 'Remove this Markdown fence.');
  // The parser's own words for a tab are about what follows from it.
  const tab = document.errors.length > 0 ? /^ *\t\s*[^\s#]/m.exec(text) : null;
  if (tab) addFault(tab.index, 'Indent with spaces. YAML takes no tabs there.');

  const anchors = new Set<string>();
  visit(document, {
    Alias: (_, { source, range }) => void (anchors.has(source) || addFault(range?.[0], QUOTE_IT)),
    Pair(_, { key, value }) {
      // A command gets its words as they were typed: 1.10 is not 1.1, nor 007 7.
      if (/^(args|env)$/.test(plainKey(key)) && !(isScalar(value) && value.value === null)) {
        for (const word of isCollection(value)
          ? value.items.map((item) => (isPair(item) ? item.value : item))
          : [value])
          if (isScalar(word) && word.source) word.value = word.source;
      }
      if (isScalar(value) && COUNT_KEY.test(plainKey(key)) && /^\d{1,3}\.000$/.test(String(value.source)))
        addFault(value.range?.[0], 'Write this count without a point, such as 2000.');
    },
    Value(_, { anchor, tag, range }) {
      if (anchor) anchors.add(anchor);
      // YAML would drop the "!" of `when: ! args.urgent`, and so turn the condition around.
      if (tag) addFault(range?.[0], QUOTE_IT);
    },
  });
  for (const { pos, code, message } of tab ? [] : [...document.errors, ...document.warnings]) {
    const words = code === 'MULTIPLE_DOCS' ? 'The file must hold one document, with no --- after its start' : message;
    addFault(pos[0], `${words.replace(/: ".*/s, '')}.`);
  }

  let value: unknown;
  try {
    if (faults.size === 0) value = document.toJS();
  } catch (error) {
    addFault(0, `${messageOf(error)}.`);
  }
  return {
    value,
    faults: [...faults].map(([line, message]) => ({ line, message })),
    lineOf(path) {
      let node: unknown = document.contents;
      let offset: number | undefined;
      for (const step of path) {
        const pairs = isMap(node) ? node.items : [];
        const keyOf = ({ key }: (typeof pairs)[number]): unknown => isScalar(key) && key.value;
        const pair =
          pairs.find((each) => keyOf(each) === step) ?? pairs.find((each) => plainKey(keyOf(each)) === plainKey(step));
        node = isSeq(node) ? node.items[Number(step)] : pair?.value;
        const start = pair?.key ?? node;
        if (isNode(start)) offset = start.range?.[0];
      }
      return lineAt(offset);
    },
  };
}

// Finds the secrets that are known by their own shape, or by their place in an address or a command.
import { rules } from '@secretlint/secretlint-rule-preset-recommend';
import type { Span, TextKind } from './secret-settings';
import { isSecretValue, isTrite, looksRandom } from './secret-values';

/**
 * What secretlint lacks, or matches only at one exact length: a token that was cut short is still worth hiding.
 * The first group, if any, is kept. Each pattern starts once in a run of its own characters, which keeps it linear.
 */
const TOKENS = [
  /()ghs_\d{1,20}_[\w-]+(?:\.[\w-]+){0,2}/g,
  /()(?:gh[pousr]_[A-Za-z0-9]{16}|github_pat_\w{20})\w*/g,
  /()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*/g,
  /()(?<![A-Za-z0-9])sk-(?:(?:ant|proj|svcacct|admin)-[\w-]{16,}|[A-Za-z0-9]{20,})/g,
  /()(?<![A-Za-z0-9])(?:xox[a-z]|xapp)-\d[\w-]{8,}/g,
  /()(?<![A-Za-z0-9+/])(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9+/])/g,
  /()(?<![A-Za-z0-9+/])AIza[\w-]{35}/g,
  /()(?<![\w-])(?:(?:npm|hf|whsec|[sr]k_live)_[A-Za-z0-9]{24,}|(?:glpat-|pypi-AgE)[\w-]{20,})/g,
  // Entra client secrets, then Azure DevOps tokens and the keys of Azure AI services.
  /()(?<![\w~.-])[\w~.-]{3}\dQ~[\w~.-]{31,34}/g,
  /()(?<![A-Za-z0-9])[A-Za-z0-9]{52}JQQJ9[A-Za-z0-9]{27,31}/g,
];

/** Places where a generated value is a secret, and a word is not. */
const GENERATED = [
  /((?:(?<![\w-])sig=|%26sig%3D))[\w%+/-]{16}[\w%+/=-]*/gi,
  // A token in place of an address's user, as Azure DevOps takes it. Sentry's key there is meant to be public.
  /(:\/\/)[\w-]{20,256}(?=@(?![\w.-]{0,80}sentry))/g,
  // The argument after a user's name.
  /((?:Credentials?|BasicAuth|getConnection|\bauth ?= ?|\.login)\((?:[^\s()]{1,200}, ?)?["'][\w.@\\-]{1,64}["'], ?["'])[^\s"']{8,128}(?=["'][,)])/g,
  /(\?code=|&code=)[\w%+/=-]{30,}/g,
  /(\b(?:Bearer|Authorization["']?[:=]? ?["']?(?:Basic|token)) )[\w+/~-]{16}[\w+/~.=-]*/gi,
  /((?:hooks\.slack\.com|\.webhook\.office\.com|outlook\.office(?:365)?\.com(?=\/webhook)|discord(?:app)?\.com\/api(?:\/v\d\d?)?\/webhooks)\/)[\w@%/=?&-]{8,}/gi,
];

/** Places where a password stands with no name before it. */
const PASSWORDS = [
  /(:\/\/([^\s:/"'`]{0,256}):(?!\2@))[^\s/"'`]{1,512}(?=@)/g,
  /(jdbc:oracle:\w{1,9}:\w{1,64}\/)\S{1,128}(?=@)/g,
  /((?<![\w:/])\w{1,64}:)[^\s:]{1,128}(?=@tcp\()/g,
  /(\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[\w.@-]{1,64}:|\bmysql\w{0,5} [^\n]{0,200}?(?<= )-p["']?|\bsshpass -p ["']?|\b(?:sqlcmd|(?:docker|az) login) [^\n]{0,200}?(?<= )-[pP] ["']?)[^\s"'`]{1,128}/g,
  /(\bIDENTIFIED (?:WITH \w{1,40} )?BY ["']|\bConvertTo-SecureString (?:-String )?["'])[^\s"']{1,128}/gi,
  /(\bvalue=")[^\s"]{1,128}(?="\s{1,9}(?:key|name)="[\w.:-]{0,80}(?:password|pwd|secret|token|apikey)")/gi,
];

const KEY_BEGINS = /-----BEGIN[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----/g;
/** What may lie between the lines of a key that is quoted, indented, joined in code or part of a diff. */
const BETWEEN_LINES = String.raw`(?:\n[+-](?!-)|\\{1,2}[rn]|["'] ?\+|\+ ?["']|(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]{1,80}|[\s"'\x60,.>#*\\])`;
// The lookahead never gives back what it took, where trying each way to read the gap would take exponential time.
const GAP = String.raw`(?=(${BETWEEN_LINES}{0,200}))\1`;
const KEY_LINE = new RegExp(`${GAP}([A-Za-z0-9+/=]+)`, 'y');
const KEY_ENDS = new RegExp(`${GAP}-----END`, 'y');

/** The preset's other rules read files, blank more than the secret, or let a comment in the text turn masking off. */
const LIBRARY_RULES = /-(sendgrid|shopify|github|openai|anthropic|linear|1password)$/;

type Rule = (typeof rules)[number];
type Scanner = ReturnType<Rule['create']>;

let reported: Span[] = [];

// The secretlint engine is asynchronous but its rules are not, so they are called directly.
const context = {
  createTranslator: () => () => undefined,
  report: ({ range }: { range: Span }) => reported.push(range),
} as unknown as Parameters<Rule['create']>[0];
const scanners = rules.filter(({ meta }) => LIBRARY_RULES.test(meta.id)).map((rule) => rule.create(context, {}));

export function shapesIn(text: string, kind: TextKind): Span[] {
  reported = [];
  const source = { content: text } as Parameters<NonNullable<Scanner['file']>>[0];
  for (const scanner of scanners) scanner.file?.(source);
  const where = (spans: Span[], holds: (value: string) => boolean): Span[] =>
    spans.filter(([start, end]) => holds(text.slice(start, end)));
  const isPassword = (value: string): boolean =>
    isSecretValue(value, 'password', 'literal') && !isTrite(value) && (kind !== 'samples' || looksRandom(value));
  return [
    ...where([...reported, ...matches(text, TOKENS)], (value) => !/x{12}|your/i.test(value) || looksRandom(value)),
    ...where(matches(text, GENERATED), looksRandom),
    ...where(matches(text, PASSWORDS), isPassword),
    ...keyLinesIn(text),
  ];
}

function matches(text: string, patterns: RegExp[]): Span[] {
  const spans: Span[] = [];
  for (const pattern of patterns) {
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      spans.push([match.index + (match[1]?.length ?? 0), pattern.lastIndex]);
    }
  }
  return spans;
}

/** The encoded lines that follow a private key's first line. Code that only names that line has none. */
function keyLinesIn(text: string): Span[] {
  const spans: Span[] = [];
  for (const begins of text.matchAll(KEY_BEGINS)) {
    const first = spans.length;
    KEY_LINE.lastIndex = begins.index + begins[0].length;
    for (let line = KEY_LINE.exec(text)?.[2]; line; line = KEY_LINE.exec(text)?.[2]) {
      const end = KEY_LINE.lastIndex;
      KEY_ENDS.lastIndex = end;
      const isLast = spans.length > first && (line.endsWith('=') || KEY_ENDS.test(text));
      if (!isLast && line.length < 60 && !(line.length >= 16 && looksRandom(line))) break;
      spans.push([end - line.length, end]);
    }
  }
  return spans;
}

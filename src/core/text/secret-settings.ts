// Finds the values of secret settings, in whatever syntax configuration is written.
import { isSecretValue, kindOfName, looksRandom, type NameKind, type Syntax } from './secret-values';

/** The characters of one secret. It never holds a line break. */
export type Span = [start: number, end: number];

/** What a file's name says of its text. In `samples`, such as tests and translations, only a random value counts. */
export type TextKind = 'configuration' | 'code' | 'samples' | 'unknown';

const CONFIGURATION =
  /(?:\.(?:properties|ya?ml|ini|cfg|cnf|conf|config|toml|json[c5]?|xml|plist|env|tfvars|pubxml|service)|(?:^|\/)(?:\.env[^/]*|\.[a-z]+rc|[^/]*dockerfile))$/i;
const CODE =
  /\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|kts?|scala|cs|fs|vb|php|swift|c|h|cc|cpp|hpp|dart|exs?|vue|svelte|razor|bicep|tf)$/i;
const TESTS = /(?:^|[/._-])(?:tests?|specs?)[/._-]|[a-z]Tests?[./]/;
const TRANSLATIONS = /(?:^|\/)(?:locales?|i18n|l10n|lang|translations|messages)[/._]|\.(?:po|resx|xlf|strings)$/i;

export function kindOfFile(path = ''): TextKind {
  if (TRANSLATIONS.test(path)) return 'samples';
  if (CODE.test(path)) return TESTS.test(path) ? 'samples' : 'code';
  return CONFIGURATION.test(path) ? 'configuration' : 'unknown';
}

const NAME =
  /(?<![\w.-])(?=[\w.-]{0,100}?(?:pass|pw|kennwort|wachtwoord|contrasena|senha|secret|token|key|cred|auth|salt|pepper|psk|pat))[\w.-]{2,120}(?![\w.-])/gi;

/** Some spaces; a quote, which is escaped inside JSON; and a short way that may lead onto the next line. */
const S = '[ \\t]{0,40}';
const Q = String.raw`\\?["']`;
const GAP = String.raw`\s{0,80}`;
const END_OF_NAME = String.raw`(?:${Q}\]?|\x60|\*\*)?`;

interface Form {
  /** What lies between the name and its value. */
  between: RegExp;
  /** What must come just before the name. */
  before?: RegExp;
  /** Given where the form is no programming language's, or where only a string or a random value can be meant. */
  is?: 'literal' | 'string' | 'random';
}

function form(between: string, rest: Omit<Form, 'between'> = {}): Form {
  return { between: new RegExp(between, 'iy'), ...rest };
}

const FORMS: Form[] = [
  // A name and a value as two fields: .NET's appSettings, Spring's beans, Kubernetes, Azure's app settings.
  form(
    String.raw`(?:${Q})?,?${GAP}(?:[\w-]{1,20}="[^"\n]{0,40}"\s{1,9}){0,2}(?:${Q})?(?:parameter)?value(?:${Q})?${S}[=:]${S}`,
    { is: 'literal' },
  ),
  // An element, or the element that follows a name: Maven, property lists, Hadoop.
  form(String.raw`(?:</(?:key|name|param-name)>|"[^<>\n]{0,80}>)${GAP}<(?:string|value|param-value)>`, {
    is: 'literal',
  }),
  form(String.raw`(?: [^<>\n]{0,80})?>${GAP}(?:<!\[CDATA\[)?(?=[^<\n]{1,500}${GAP}</)`, {
    before: /<(?:\w+:)?$/,
    is: 'literal',
  }),
  form(String.raw`"[^<>\n]{0,80}(?<!/)>(?=[^<\s]{1,500}</)`, { before: /(?:name|key)="$/, is: 'literal' }),
  // A block that holds the value: ARM's parameters, Terraform's variables.
  form(String.raw`(?:${Q})?:?${S}\{[^{}]{0,200}?\b(?:value|default|defaultValue)(?:${Q})?${S}[=:]${S}`, {
    is: 'string',
  }),
  // The fallback of a variable in a shell, Compose or Spring.
  form(String.raw`:[-=]?(?=[^\s}]{1,200}\})`, { before: /\$\{$/, is: 'literal' }),
  // YAML's value on the next line.
  form(String.raw`:${S}[|>][+-]?\r?\n${S}(?=\S{1,500}${S}(?:\r?\n|$))`, { is: 'literal' }),
  // With no mark, or after a backslash, the next line may as well be something else.
  form(String.raw`(?::|=${S}\\)${S}\r?\n[ \t]{1,40}(?=[^\s:]{1,500}${S}(?:\r?\n|$))`, { is: 'random' }),
  // YAML's value after an anchor or a tag, and TOML's or Python's in three quotes.
  form(String.raw`:${S}(?:&[\w-]{1,40}|!!str) ${S}`, { is: 'literal' }),
  form(`${S}=${S}(?:""(?=")|''(?='))`, { is: 'string' }),
  // A declaration with a type.
  form(String.raw`(?::${S}&?| )(?:string|str)\??${S}=${S}`, { is: 'string' }),
  form(String.raw`${END_OF_NAME}${S}(?:=>|[:?]?=(?![=~])|:(?!:))(?:\*\* )?${S}(?:[@brN](?=["']))?`),
  // Arguments and fallbacks in code: define('NAME', 'value'), setPassword("value"), env.NAME || 'value'.
  form(`${Q},${S}`, { before: /(?:\( ?|\{ )["'](?:[\w.]+:)*$/, is: 'string' }),
  form(String.raw`\(|(?:${Q}[\])])? (?:\|\||\?\?|\?:|or) `, { is: 'string' }),
  // Words on a line: a command's option, a Dockerfile, Apache, Redis, .netrc, Gradle, SQL.
  form(`(?:${Q})?[ \\t]{1,40}`, {
    before: /(?:\b(?:ENV|SetEnv|setenv|setx|fastcgi_param)|secrets set|login \S+) ["']?(?:\w+:)*$/,
    is: 'literal',
  }),
  form(String.raw`[ \t]{1,40}(?![-=])`),
  // A table's next cell, or a sentence.
  form(String.raw`${END_OF_NAME}(?:${S}\|| (?:is|was|of|to|is set to))${S}`, { is: 'random' }),
];

const QUOTED = /(\\?["'`]|&quot;)((?:(?!\1)[^\r\n]){1,4000})\1/y;
const BARE = /(?:[^\s"'`\\<]|\\(?![nrt"'])|<(?![/!]))+/y;
const TAKES_NEXT_WORD = /^--\w|^(?:requirepass|masterauth)$/;
const LONGEST_JUDGED = 200;

export function settingsIn(text: string, kind: TextKind): Span[] {
  const spans: Span[] = [];
  const names = new RegExp(NAME);
  for (let found = names.exec(text); found; found = names.exec(text)) {
    const name = kindOfName(found[0]);
    const span = name && valueAfter(text, { name, word: found[0], at: found.index, kind });
    if (!span) continue;
    spans.push(span);
    names.lastIndex = span[1];
  }
  return spans;
}

interface Setting {
  name: NameKind;
  /** The name as it is written, and where. */
  word: string;
  at: number;
  kind: TextKind;
}

function valueAfter(text: string, setting: Setting): Span | undefined {
  const { name, word, at, kind } = setting;
  const lead = text.slice(Math.max(0, at - 40), at);
  for (const { between, before, is } of FORMS) {
    between.lastIndex = at + word.length;
    const link = between.exec(text)?.[0];
    if (link === undefined || (before && !before.test(lead))) continue;
    const start = between.lastIndex;
    const bySpace = !is && !link.trim();
    const isLiteral = is === 'literal' || (!is && isLiteralHere(setting, lead, link));

    QUOTED.lastIndex = start;
    const [, quote = '', quoted] = QUOTED.exec(text) ?? [];
    // A string that ends with the name, as in "password=" + value, leaves code between its quote and the next.
    if (quoted !== undefined && /^\s|^[,)+.;]\s|\s$/.test(quoted)) continue;
    // An argument with spaces in it is a message.
    if (is === 'string' && (quoted === undefined || quoted.includes(' '))) continue;
    const value = quoted ?? bareAt(text, start, lead, kind, LONGEST_JUDGED);
    const syntax: Syntax = isLiteral ? 'literal' : quoted === undefined || quote === '`' ? 'bare' : 'quoted';
    const inCode = kind === 'code' && syntax === 'bare';
    const inWords = is === 'random' || (bySpace && !TAKES_NEXT_WORD.test(word) && quoted === undefined);
    const judged = value.slice(0, LONGEST_JUDGED);
    if ((kind === 'samples' || inCode || inWords) && !looksRandom(judged)) continue;
    if (!isSecretValue(judged, name, syntax)) continue;
    const whole = quoted ?? bareAt(text, start, lead, kind, Infinity);
    return [start + quote.length, start + quote.length + whole.length];
  }
  return undefined;
}

/** Whether what follows is data even with no quotes around it. */
function isLiteralHere({ word, kind }: Setting, lead: string, link: string): boolean {
  if (!link.trim()) return TAKES_NEXT_WORD.test(word) && kind === 'configuration';
  if (link === '=' && (/[;?&]$|\w=\w+; $/.test(lead) || word.startsWith('-'))) return true;
  if (kind === 'configuration') return true;
  const isProperty = /^[a-z][\w-]*(?:\.[\w-]+)+$/.test(word) && !/^(?:self|this)\./.test(word);
  return kind === 'unknown' && link === '=' && (isProperty || /^[A-Z][A-Z\d_]+$/.test(word));
}

/** A value with no quotes, less the punctuation of the sentence, list or string that it stands in. */
function bareAt(text: string, start: number, lead: string, kind: TextKind, limit: number): string {
  const lineEnd = limit === Infinity ? undefined : start + limit;
  BARE.lastIndex = 0;
  const run = BARE.exec(text.slice(start, lineEnd))?.[0] ?? '';
  const ends = /[?&]$/.test(lead)
    ? /&/
    : kind === 'configuration' && !/; ?$/.test(lead)
      ? /;(?:$|\w+=|[A-Z][a-z]+$)/
      : /;|&&|\|/;
  const value = run.slice(0, ends.exec(run)?.index ?? run.length);
  let end = value.length;
  while (end > 0 && ',.:)]}>'.includes(value.charAt(end - 1))) end--;
  // A bracket that closes one of the value's own stays, so that a placeholder is still seen whole.
  const opener = '([{<'.charAt(')]}>'.indexOf(value[end] ?? ' '));
  return value.slice(0, opener && value.includes(opener) ? end + 1 : end);
}

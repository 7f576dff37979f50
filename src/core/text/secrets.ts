import { kindOfFile, type Span, settingsIn } from './secret-settings';
import { shapesIn } from './secret-shapes';
import { looksRandom } from './secret-values';

export const REDACTED = '[redacted]';

/** A shorter value would blank ordinary words. */
const SHORTEST_SECRET = 8;
const SHORTEST_NOTED = 6;
const LONGEST_NOTED = 500;

/** What is known of a text beyond its words. */
export interface Whereabouts {
  /** The file that it is, whose type says whether a value with no quotes is data or code. */
  path?: string;
  /** Values that were seen to be secrets elsewhere. */
  noted?: Iterable<string>;
}

const remembered = new Set<string>();

function spellingsOf(secret: string): string[] {
  const whole = secret.replace(/\p{Surrogate}/gu, '');
  return [whole, JSON.stringify(whole).slice(1, -1), encodeURIComponent(whole)];
}

/** Has one of the deployment's own secrets masked from now on, also where it is JSON- or URL-encoded. */
export function rememberSecret(value: string | undefined): void {
  const secret = value?.trim() ?? '';
  if (secret.length < SHORTEST_SECRET) return;
  const lines = secret.split(/\r?\n/).filter((line) => line.length >= 32 && !line.startsWith('-----'));
  for (const form of [...spellingsOf(secret), ...lines]) if (!form.includes('\n')) remembered.add(form);
}

/** Where the secrets of a text are, in order and apart. A value that is found once is found wherever it is repeated. */
export function secretsIn(text: string, { path, noted = [] }: Whereabouts = {}): Span[] {
  if (text.length < SHORTEST_NOTED) return [];
  const found = recognised(text, path);
  const repeated = found.map((span) => text.slice(...span)).filter((value) => !isWord(value));
  const spans = [...found, ...occurrences(text, [...repeated, ...noted])];
  for (const secret of remembered) {
    for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + secret.length)) {
      spans.push([at, at + secret.length]);
    }
  }
  const apart: Span[] = [];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    const last = apart.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else apart.push([start, end]);
  }
  return apart;
}

function recognised(text: string, path: string | undefined): Span[] {
  const kind = kindOfFile(path);
  return [...shapesIn(text, kind), ...settingsIn(text, kind)];
}

export function hidden(text: string, spans: Span[]): string {
  let masked = '';
  let done = 0;
  for (const [start, end] of spans) {
    masked += text.slice(done, start) + REDACTED;
    done = end;
  }
  return masked + text.slice(done);
}

/** Replaces each secret with `[redacted]` and changes nothing else. Every line stays a line. */
export function mask(text: string): string {
  return hidden(text, secretsIn(text));
}

/** Masks every text in a value that is plain JSON. */
export function maskAll<T>(value: T, noted: Iterable<string> = []): T {
  const masked = (_: string, each: unknown): unknown =>
    typeof each === 'string' ? hidden(each, secretsIn(each, { noted })) : each;
  return JSON.parse(JSON.stringify(value, masked));
}

/** The secrets of a text that can be told apart wherever else they turn up. A word that it also uses openly cannot. */
export function valuesToNote(text: string, path?: string): string[] {
  const spans = recognised(text, path);
  const values = new Set(spans.map((span) => text.slice(...span)));
  if ([...values].some(isWord)) {
    for (const word of hidden(text, secretsIn(text, { path })).match(/[a-z]+/gi) ?? []) values.delete(word);
  }
  return [...values];
}

/** A password such as a project's own name, which is only taken for one where a line speaks of passwords. */
export function isWord(value: string): boolean {
  return value.length < 15 && /^(?:[a-z_-]+|\d+)$/i.test(value);
}

/** A search among sorted values at each place where one could start, so many values cost little more than one. */
function occurrences(text: string, given: string[]): Span[] {
  const usable = given.filter(({ length }) => length >= SHORTEST_NOTED && length <= LONGEST_NOTED);
  if (!usable.length) return [];
  const values = [...new Set(usable.flatMap(spellingsOf))].sort();
  const starts = new Set(values.map((value) => value.slice(0, SHORTEST_NOTED)));
  const spans: Span[] = [];
  for (let at = 0; at < text.length; at++) {
    if (!starts.has(text.slice(at, at + SHORTEST_NOTED))) continue;
    const value = longestAtStart(values, text.slice(at, at + 3 * LONGEST_NOTED));
    if (!value || !standsAlone(text, at, value)) continue;
    spans.push([at, at + value.length]);
    at += value.length - 1;
  }
  return spans;
}

function longestAtStart(sorted: string[], text: string): string | undefined {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((sorted[middle] as string) <= text) low = middle + 1;
    else high = middle;
  }
  // Between a value and a text that it starts lie only longer values that it starts too.
  return sorted.slice(Math.max(0, low - 16), low).findLast((value) => text.startsWith(value));
}

function standsAlone(text: string, at: number, value: string): boolean {
  const end = at + value.length;
  if (/\w/.test(text.charAt(at - 1) + text.charAt(end)) && !looksRandom(value.slice(0, 40))) return false;
  if (!isWord(value)) return true;
  const before = text
    .slice(Math.max(0, at - 80), at)
    .split('\n')
    .at(-1);
  const after = text.slice(end, end + 40).split('\n', 1)[0];
  const inName = /\w[./-]$/.test(before ?? '') || /^[./-]\w/.test(after ?? '');
  return !inName && /pass|pwd|secret|credential|log ?in|sign ?in/i.test(`${before} ${after}`);
}

const UNSEEN = /[\p{Default_Ignorable_Code_Point}\ufff9-\ufffb]|(?![\t\n\r])\p{Cc}/u;

// One joiner or selector at a time shapes emoji and the Arabic and Indic scripts. A run of them can carry a message.
const JOINING_LETTER = String.raw`[\u0620-\u06d3\u0900-\u0dff]`;
const SHAPING = [
  String.raw`(?<=\p{Extended_Pictographic})\ufe0f`,
  String.raw`(?<=[\d#*])\ufe0f(?=\u20e3)`,
  String.raw`(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})`,
  String.raw`(?<=${JOINING_LETTER})[\u200c\u200d](?=${JOINING_LETTER})`,
].join('|');

const SHAPING_OR_UNSEEN = new RegExp(`(${SHAPING})|${UNSEEN.source}`, 'gu');

/** Removes control, tag, zero-width and direction characters. Tabs and line breaks stay. */
export function withoutInvisible(text: string): string {
  return /[^\t\n\r -~]/.test(text) ? text.replace(SHAPING_OR_UNSEEN, '$1') : text;
}

const SHAPING_OR_BREAK = new RegExp(String.raw`${SHAPING_OR_UNSEEN.source}|\r(?!\n)|[\u2028\u2029]`, 'gu');

/** Names each of those characters by its code, and also what would start a line where the file has none. */
export function revealed(text: string): string {
  const named = (character: string, shaping?: string): string =>
    shaping ?? `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}⟩`;
  return /[^\t\n -~]/.test(text) ? text.replace(SHAPING_OR_BREAK, named) : text;
}

import { type Document, Lexer, Parser, parseDocument } from 'yaml';
import { BadInput } from '../errors';

const MAX_NESTING = 200;

/** The library lists each fault in the document's `errors`. */
export function parseYaml(file: string, text: string, options: Parameters<typeof parseDocument>[1]): Document.Parsed {
  const line = lineTooDeep(text);
  if (line) throw new BadInput(`${file}:${line}: this is nested too deeply to read. Flatten it.`);
  return parseDocument(text, { ...options, prettyErrors: false });
}

/**
 * Building a document takes a call for each level, and running out of stack there can end the whole process. The
 * library's first pass keeps its own stack, so it can be stopped in time.
 */
function lineTooDeep(text: string): number | undefined {
  let line = 0;
  const parser = new Parser(() => line++);
  for (const token of new Lexer().lex(text)) {
    Array.from(parser.next(token));
    if (parser.stack.length > MAX_NESTING) return line + 1;
  }
  return undefined;
}

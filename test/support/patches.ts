import MarkdownIt from 'markdown-it';
import { type Files, git, gitBuffer, makeRepo, readTree, type Tree } from './git';

/** The tree that real git makes of these files and a patch. */
export function applied(parent: Tree, patch: string | Uint8Array): Tree {
  const files: Files = Object.fromEntries(
    [...parent].map(([path, { mode, bytes }]) => [path, { mode, content: bytes }]),
  );
  const folder = makeRepo(files, { bare: true });
  git(folder, 'read-tree', 'main');
  if (patch.length) gitBuffer(folder, ['apply', '--cached', '--whitespace=nowarn'], patch);
  return readTree(folder, git(folder, 'write-tree'));
}

/** A tree in a form whose differences can be read, with each of these secrets masked in every encoding. */
export function spelled(tree: Tree, secrets: string[] = []): Record<string, string> {
  const forms = (text: string) => [text, Buffer.from(text, 'utf16le').toString('latin1')];
  const masked = (raw: string) =>
    secrets
      .flatMap(forms)
      .reduce((text, secret, index) => text.replaceAll(secret, forms('[redacted]')[index % 2]), raw);
  return Object.fromEntries(
    [...tree].map(([path, { mode, bytes }]) => [path, `${mode} ${masked(bytes.toString('latin1'))}`]),
  );
}

/** The one diff of a comment: the lines that a Markdown parser takes for its code block, as the body has them. */
export function diffIn(comment: string): string {
  const [block, ...others] = new MarkdownIt().parse(comment, {}).filter(({ info }) => info === 'diff');
  if (!block?.map || others.length) throw new Error('The comment does not hold exactly one diff.');
  return comment
    .split(/(?<=\n|\r(?!\n))/)
    .slice(block.map[0] + 1, block.map[1] - 1)
    .join('');
}

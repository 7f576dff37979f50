import { BadInput } from '../errors';
import type { FetchFile, Project } from './environment';
import { at, entriesAt, join, keysAt, type Manifests, relative, textsAt } from './manifests';
import { ONLINE, PIP_VENV, PIP_WHEEL, UV_INDEX, withAnyVersion, withStore, withTool } from './python-managers';
import { gatherRequirements, isForDevelopment, nameOf } from './python-requirements';
import { type AddPlan, appended, fillInNewest, NEWEST, spliced, type Wanted } from './recipe';
import { lines, script, word, words } from './shell';

/** One of the lists in a `pyproject.toml`. */
interface List {
  table: 'project' | 'project.optional-dependencies' | 'dependency-groups';
  key: string;
  items: string[];
}

function listsIn(pyproject: unknown): List[] {
  const named = (table: List['table']): List[] =>
    entriesAt(pyproject, ...table.split('.')).map(([key, list]) => ({ table, key, items: textsAt(list) }));
  const main: List = { table: 'project', key: 'dependencies', items: textsAt(pyproject, 'project', 'dependencies') };
  return [main, ...named('dependency-groups'), ...named('project.optional-dependencies')];
}

/** A bare version means that one. */
function constraintOf(version: string): string {
  return /^\d/.test(version) ? `==${version}` : version;
}

export async function addToPython(repo: Manifests, project: Project, wanted: Wanted): Promise<AddPlan> {
  const start = script(project.folder, withStore(project.folder), ONLINE);
  if (project.manager === 'pip') return addWithPip(repo, project, wanted, start);
  const { name, version, dev, folder } = wanted;
  const manifest = join(folder, 'pyproject.toml');
  const pyproject = await repo.toml(manifest);
  // An upgrade leaves a dependency in the list where it is.
  const holder = listsIn(pyproject).find(({ items }) => items.some((item) => nameOf(item) === nameOf(name)));
  const poetry = at(pyproject, 'tool', 'poetry');
  const holds = (...keys: string[]): boolean => keysAt(poetry, ...keys).some((key) => nameOf(key) === nameOf(name));
  const group =
    holder?.table === 'dependency-groups'
      ? holder.key
      : (keysAt(poetry, 'group').find((each) => holds('group', each, 'dependencies')) ??
        ((dev || holds('dev-dependencies')) && !holder && !holds('dependencies') ? 'dev' : undefined));
  const flags = [
    ...(group ? [`--group=${group}`] : []),
    ...(holder?.table === 'project.optional-dependencies' ? [`--optional=${holder.key}`] : []),
  ];
  const member = word(`./${relative(project.folder, folder)}`);
  const command =
    project.manager === 'uv'
      ? lines(
          withTool('uv'),
          UV_INDEX,
          // With the lockfile's own index, so that its other entries stay as they are.
          `if grep -qs 'registry = "https://pypi.org/' uv.lock; then rm ~/.config/uv/uv.toml; fi`,
          withAnyVersion(
            `uv add --directory ${member} --python "$(command -v python3)" --no-sync ${words([...flags, `--upgrade-package=${nameOf(name)}`])} -- ${word(name + (version ? constraintOf(version) : ''))}`,
          ),
        )
      : lines(
          withTool('poetry'),
          `poetry add --lock ${words(flags)} -- ${word(name + (version ? constraintOf(version) : '@latest'))}`,
        );
  if (project.manager === 'poetry' && folder !== project.folder) {
    throw new BadInput(
      `Poetry adds only to ${project.folder || 'the root'}. Give that folder, or ask a person to add ${name}.`,
    );
  }
  return { command: lines(start, command), manifests: [manifest, ...(project.lockfile ? [project.lockfile] : [])] };
}

/** pip has no add command. The manifest is edited here, and the fetch proves that the new list can be installed. */
async function addWithPip(repo: Manifests, project: Project, wanted: Wanted, start: string): Promise<AddPlan> {
  const { name, version } = wanted;
  const { files, loose } = await gatherRequirements(repo, { jobs: [], setup: [] }, project.folder);
  const edit = await editedList(repo, files, wanted);
  const others = loose.filter((line) => nameOf(line) !== nameOf(name));
  const newest = `$store/venv/bin/pip index versions -- ${word(nameOf(name))} | sed -n '1s/.*(\\(.*\\))/\\1/p'`;
  return {
    command: lines(
      start,
      PIP_VENV,
      !version && fillInNewest(newest, [relative(project.folder, edit.path)]),
      `${PIP_WHEEL} -r squad-others.txt -- ${word(name)}${version ? word(constraintOf(version)) : '=="$newest"'}`,
    ),
    edits: [edit, { path: join(project.folder, 'squad-others.txt'), text: `${others.join('\n')}\n` }],
    manifests: [edit.path],
  };
}

/** Keeps the extras and the markers, and a pin stays a pin. */
function upgraded(requirement: string, { name, version }: Wanted): string {
  const [, old = '', extras = '', range = '', rest = ''] =
    /^([\w.-]+)\s*(\[.*?\])?([^;#]*?)(\s*[;#].*)?$/.exec(requirement) ?? [];
  const sign = /^\s*(==|~=)/.exec(range)?.[1] ?? '>=';
  const constraint = version && !/^\d/.test(version) ? version : sign + (version ?? NEWEST);
  return `${name.includes('[') ? name : old + extras}${constraint}${rest}`;
}

async function editedList(repo: Manifests, files: string[], wanted: Wanted): Promise<Required<FetchFile>> {
  const { name, version, dev, folder } = wanted;
  const isIt = (line: string): boolean => nameOf(line) === nameOf(name);
  const inFile = async (path: string, edit: (text: string) => string): Promise<Required<FetchFile>> => {
    const text = await repo.textToEdit(path);
    if (text.includes('--hash'))
      throw new BadInput(`${path} holds hashes that another tool wrote. Ask a person to add ${name}.`);
    return { path, text: edit(text) };
  };
  for (const path of files) {
    const old = (await repo.text(path)).split('\n').find(isIt)?.trim();
    if (old)
      return inFile(path, (text) =>
        text.replace(/[^\r\n\ufeff]+/g, (line) => (isIt(line) ? upgraded(line.trim(), wanted) : line)),
      );
  }
  const manifest = join(folder, 'pyproject.toml');
  const pyproject = await repo.toml(manifest);
  const lists = listsIn(pyproject);
  const old = lists.flatMap(({ items }) => items).filter(isIt);
  if (old.length > 0) {
    const text = await repo.textToEdit(manifest);
    const changed = text.replace(/"([^"\n]*)"|'([^'\n]*)'/g, (whole, double, single) =>
      old.includes(double ?? single) ? `${whole[0]}${upgraded(double ?? single, wanted)}${whole[0]}` : whole,
    );
    return { path: manifest, text: changed };
  }
  const list = dev
    ? lists.find(({ key }) => isForDevelopment(key))
    : lists.find(() => at(pyproject, 'project', 'dependencies'));
  const file = files.find((path) => isForDevelopment(relative(folder, path)) === Boolean(dev));
  const isStatic = at(pyproject, 'project') && !textsAt(pyproject, 'project', 'dynamic').includes('dependencies');
  const target = list ?? (!dev && !file && isStatic ? lists[0] : undefined);
  if (target && !(dev && file)) {
    return {
      path: manifest,
      text: withItem(await repo.textToEdit(manifest), target, name + (version ? constraintOf(version) : `>=${NEWEST}`)),
    };
  }
  if (!file && !dev && repo.has(join(folder, 'setup.py'))) {
    throw new BadInput(
      `${join(folder, 'setup.py')} is code, which is never run with a network. Ask a person to add ${name}.`,
    );
  }
  const path = file ?? join(folder, dev ? 'requirements-dev.txt' : 'requirements.txt');
  return inFile(path, (text) => appended(text, name + constraintOf(version ?? NEWEST)));
}

/** Adds an item at the end of a list, in the list's own layout. */
function withItem(text: string, { table, key }: List, item: string): string {
  const header = new RegExp(`^\\ufeff?\\[${table}\\].*`, 'm').exec(text);
  if (!header) throw new BadInput(`pyproject.toml has no [${table}] table to add to. Ask a person to add ${item}.`);
  const start = header.index + header[0].length;
  const body = text.slice(start).split(/^\[/m)[0] ?? '';
  const opening = [...body.matchAll(/^ *"?([\w.-]+)"? *= *\[/gm)].find(([, name]) => name === key);
  if (!opening) return spliced(text, start, start, `\n${key} = ["${item}"]`);
  const first = start + opening.index + opening[0].length;
  let end = first;
  let close = first;
  for (const token of text.slice(first).matchAll(/"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*|[\]},]/g)) {
    close = first + token.index;
    if (token[0] === ']') break;
    if (!token[0].startsWith('#')) end = close + token[0].length;
  }
  const needsComma = end > first && text[end - 1] !== ',';
  if (!text.slice(first, close).includes('\n'))
    return spliced(text, end, end, `${needsComma ? ',' : ''}${end > first ? ' ' : ''}"${item}"`);
  const indent = /\n([ \t]+)\S/.exec(text.slice(first, close))?.[1] ?? '    ';
  const last = text.slice(0, close).trimEnd().length;
  return spliced(spliced(text, last, last, `\n${indent}"${item}",`), end, end, needsComma ? ',' : '');
}

import type { Registry } from './environment';
import { lines, OURS, saveFilled, word, words } from './shell';

const PYPI = 'https://pypi.org/simple';
const PYPI_FILES = 'https://files.pythonhosted.org';

export const PYTHON_INDEX: Registry = {
  variable: 'SQUAD_PYTHON_INDEX',
  ask: String.raw`{
    printf '%s\n' "$UV_DEFAULT_INDEX" "$UV_INDEX_URL" "$PIP_INDEX_URL"
    python3 -m pip config list | sed -n "s/^[a-z]*\.index-url='\(.*\)'/\1/p"
    sed -n 's/^\(index-\)\?url *= *"\(.*\)".*/\2/p' ~/.config/uv/uv.toml /etc/uv/uv.toml
  } 2>/dev/null | grep -m1 '^http'`,
  fallback: PYPI,
  downloads: [PYPI_FILES],
};

/** Where a project keeps its virtual environment, its wheels and its lists. Outside the checkout, no linter finds them. */
export function storeOf(folder: string): string {
  return `${OURS}/python/${folder.replace(/[^\w.-]/g, '+')}_`;
}

/** Sets `store` for the commands below. */
export function withStore(folder: string): string {
  return lines(`store=${storeOf(folder)}`, 'mkdir -p $store/wheels');
}

export const PIP_VENV = '[ -x $store/venv/bin/pip ] || python3 -m venv $store/venv';

export const ONLINE = lines(
  'export PIP_INDEX_URL="$SQUAD_PYTHON_INDEX" UV_PYTHON_DOWNLOADS=never',
  'export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_RETRIES=2 PIP_PROGRESS_BAR=off POETRY_KEYRING_ENABLED=false POETRY_NO_INTERACTION=1',
  `if [[ $SQUAD_PYTHON_INDEX =~ ^http://([^/]+) ]]; then export PIP_TRUSTED_HOST=\${BASH_REMATCH[1]}; fi`,
  'if [ -n "$SSL_CERT_FILE" ]; then export PIP_CERT="$SSL_CERT_FILE" REQUESTS_CA_BUNDLE="$SSL_CERT_FILE"; fi',
  `mirrored() { [ "\${SQUAD_PYTHON_INDEX%/}" != ${PYPI} ]; }`,
);

export const TOOLS = `${OURS}/tools/bin`;

/** Gets uv or Poetry from the index on a machine that lacks it. */
export function withTool(name: 'uv' | 'poetry'): string {
  const folder = `${OURS}/tools/${name}`;
  return lines(
    `PATH=${TOOLS}:$PATH`,
    `if ! command -v ${name} >/dev/null; then`,
    `python3 -m venv ${folder}`,
    `${folder}/bin/pip install --quiet --only-binary :all: ${name}`,
    `mkdir -p ${TOOLS}`,
    `ln -sf ${folder}/bin/${name} ${TOOLS}/`,
    'fi',
  );
}

/** A package that is published only as source is built here, where there is none of the repository's. */
export const PIP_WHEEL = '$store/venv/bin/pip wheel --quiet --prefer-binary --wheel-dir $store/wheels';
export const PIP_INSTALL = '$store/venv/bin/pip install --quiet';

/** Lets Python find a project that is not a package, or that does not build. */
export const ON_PYTHON_PATH = `echo "$PWD/src" >"$(echo $store/venv/lib/python*/site-packages)/checkout.pth"`;

/**
 * To lock a package whose version is in its source, uv would build it. The lockfile does not record such a version,
 * so any will do while the command runs.
 */
export function withAnyVersion(command: string): string {
  const each = (edit: string): string => `find . -name pyproject.toml -exec sed -i -E '${edit}' {} +`;
  return lines(
    each(String.raw`/^dynamic *=.*"version"/ { /dependencies/! s/^/version = "0+any"\nnot-/ }`),
    command,
    each('/^version = "0[+]any"/d; s/^not-dynamic/dynamic/'),
    `[ ! -f uv.lock ] || sed -i '/^version = "0+any"/d' uv.lock`,
  );
}

/** An index in a variable would outrank the project's own, and `uv add` would write it into the manifest. */
export const UV_INDEX = saveFilled('~/.config/uv/uv.toml', '[[index]]\nurl = "$SQUAD_PYTHON_INDEX"\ndefault = true');

export interface UvChoices {
  /** The extras and groups to install. */
  flags: string[];
  /** Indexes that the lockfile names, apart from the public one. */
  indexes: string[];
  locked: boolean;
  lockedOnPublicIndex: boolean;
  builds: string[][];
}

function uvIndexes({ indexes }: UvChoices): string {
  // The lockfile's hashes say which index's file is meant.
  return indexes.length > 0
    ? ` --index-strategy unsafe-best-match ${indexes.map((each) => `--index=${word(each)}`).join(' ')}`
    : '';
}

/** `uv sync` downloads from the addresses in the lockfile. Its pins and hashes are exported, so that a mirror can serve them. */
export function uvFetch(choices: UvChoices): string {
  const { flags, locked, lockedOnPublicIndex, builds } = choices;
  const exported = `uv export --all-packages ${words(flags)} --no-header -o /tmp/all.txt >/dev/null`;
  return lines(
    UV_INDEX,
    'export UV_PYTHON=$(command -v python3)',
    // A check of the lockfile may need the source, and always fails under another index than its own.
    !locked && withAnyVersion(exported),
    locked && `if ${lockedOnPublicIndex ? 'mirrored' : 'false'} || ! ${exported} --locked 2>/tmp/check.log; then`,
    locked && `if grep -s 'needs to be updated' /tmp/check.log; then exit 1; fi\n${exported} --frozen\nfi`,
    `grep -E '^(-e |\\.)' /tmp/all.txt >$store/own.txt || true`,
    `grep -vE '^(-e |\\.)' /tmp/all.txt >$store/packages.txt || true`,
    `uv pip install --target "$(mktemp -d)" --no-deps${uvIndexes(choices)} -r $store/packages.txt`,
    ...builds.map((list) => `uv pip install --target "$(mktemp -d)"${uvIndexes(choices)} -- ${words(list)}`),
  );
}

export function uvInstall(choices: UvChoices): string {
  const install = `uv pip install --python $store/venv --no-deps${uvIndexes(choices)}`;
  return lines(
    // The environment's own python3 comes first on PATH once it exists.
    '[ -x $store/venv/bin/python ] || env -u UV_PYTHON uv venv --no-project --python "$(command -v python3)" $store/venv',
    `${install} -r $store/packages.txt`,
    `sed 's/^\\./-e ./' $store/own.txt | ${install} -r -`,
  );
}

/** Poetry has no setting for a mirror, so one is named as a source in the fetch's copy, and the same versions locked again. */
const POETRY_MIRROR = lines(
  'if mirrored; then',
  `printf '\\n[[tool.poetry.source]]\\nname = "operator"\\nurl = "%s"\\n' "$SQUAD_PYTHON_INDEX" >>pyproject.toml`,
  'poetry lock $(poetry lock --help | grep -om1 -- --no-update)',
  'fi',
);

/** Poetry cannot install with no index to ask, so it chooses the wheels, and pip installs those. */
export function poetryFetch(flags: string[], namesSource: boolean): string {
  return lines(
    'export VIRTUAL_ENV=$(mktemp -d) POETRY_CACHE_DIR=~/.cache/pypoetry',
    'python3 -m venv --without-pip $VIRTUAL_ENV',
    !namesSource && POETRY_MIRROR,
    `poetry install --no-root --no-directory ${words(flags)}`,
    `find $VIRTUAL_ENV/lib -maxdepth 3 -name '*.dist-info' -printf '%f\\n' | sed -E 's/-([^-]+)\\.dist-info$/==\\1/' >$store/packages.txt`,
    `mkdir -p $POETRY_CACHE_DIR/artifacts`,
    `find $POETRY_CACHE_DIR/artifacts -name '*.whl' -exec ln -f -t $store/wheels {} \\;`,
    'unset VIRTUAL_ENV',
  );
}

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAppAuth } from '@octokit/auth-app';
import { Octokit } from '@octokit/core';
import { git, gitBuffer, readTree, tempFolder, textsOf } from '../support/git';
import type { GitHubRig } from '../support/github';
import { BOT } from '../support/github-emulator';
import type { TestRepo } from '../support/github-repo';

const HISTORY = 'repository.fast-import';
const THREADS = 'threads.json';

/** Writes a repository's branches as a stream for `git fast-import`, and its issues and pull requests as JSON. */
export async function saveGitHub(repo: TestRepo, folder: string) {
  writeFileSync(join(folder, HISTORY), await historyOf(repo));
  const pulls = await repo.pullRequests();
  const threads = [...(await repo.issues()).filter(({ pull_request }) => !pull_request), ...pulls];
  const comments = [];
  for (const { number } of threads) {
    for (const { id, user, body } of await repo.comments(number)) comments.push({ id, number, by: user.login, body });
  }
  const state = {
    threads: threads
      .map(({ number, user, title, body, state, labels, head, base, draft }) => ({
        ...{ number, by: user.login, title, body, state },
        ...(head ? { head: head.ref, base: base.ref, draft } : { labels: labels.map(({ name }) => name) }),
      }))
      .sort((a, b) => a.number - b.number),
    comments: comments.sort((a, b) => a.id - b.id),
  };
  writeFileSync(join(folder, THREADS), `${JSON.stringify(state, undefined, 2)}\n`);
}

async function historyOf(repo: TestRepo) {
  const data = (text) => `data ${Buffer.byteLength(text)}\n${text}\n`;
  const person = ({ name, email, date }) => `${name} <${email}> ${Math.floor(Date.parse(date) / 1000)} +0000`;
  const marks = new Map();
  let stream = '';
  async function add(branch, sha) {
    if (marks.has(sha)) return;
    const { parents, author, committer, message } = await repo.api('GET', `/git/commits/${sha}`);
    const parent = parents[0]?.sha;
    if (parent) await add(branch, parent);
    marks.set(sha, `:${marks.size + 1}`);
    stream += `commit refs/heads/${branch}\nmark ${marks.get(sha)}\n`;
    stream += `author ${person(author)}\ncommitter ${person(committer)}\n${data(message)}`;
    if (parent) stream += `from ${marks.get(parent)}\n`;
    const [before, after] = [parent ? await repo.files(parent) : {}, await repo.files(sha)];
    for (const path of Object.keys({ ...before, ...after }).filter((each) => before[each] !== after[each])) {
      stream += path in after ? `M 100644 inline ${path}\n${data(after[path])}` : `D ${path}\n`;
    }
  }
  const branches = (await repo.api('GET', '/branches')).map(({ name }) => name).sort();
  for (const branch of branches) await add(branch, await repo.head(branch));
  return stream;
}

/** Puts all that back into an empty emulator, with the commit ids and comment ids that the journals hold. */
export async function restoreGitHub(github: GitHubRig, folder: string, name = 'shop'): Promise<TestRepo> {
  const repo = await github.createRepo(name, {});
  await restoreHistory(repo, restoreGit(folder));
  const { GITHUB_APP_ID: appId, GITHUB_APP_PRIVATE_KEY: privateKey } = github.settings;
  const auth = { appId, privateKey, installationId: repo.ref.installation };
  const app = new Octokit({ baseUrl: github.url, authStrategy: createAppAuth, auth });
  const post = (by, path, body) =>
    by === BOT ? app.request(`POST /repos/acme/${name}${path}`, body) : repo.api('POST', path, body, by);
  const { threads, comments } = JSON.parse(readFileSync(join(folder, THREADS), 'utf8'));
  for (const { by, number, state, ...thread } of threads) {
    await post(by, thread.head ? '/pulls' : '/issues', thread);
    if (state === 'closed') await repo.api('PATCH', `/issues/${number}`, { state });
  }
  for (const { by, number, body } of comments) await post(by, `/issues/${number}/comments`, { body });
  return repo;
}

/** Writes a local repository's branches in the same form. */
export function saveGit(dir: string, folder: string) {
  writeFileSync(join(folder, HISTORY), gitBuffer(dir, ['fast-export', '--all']));
}

/** Gives the path of a bare repository with the stored branches. */
export function restoreGit(folder: string): string {
  const dir = tempFolder();
  git(dir, 'init', '--quiet', '--bare', '--initial-branch=main');
  gitBuffer(dir, ['fast-import', '--quiet'], readFileSync(join(folder, HISTORY)));
  return dir;
}

async function restoreHistory(repo: TestRepo, dir: string) {
  const person = (name, email, seconds) => ({ name, email, date: new Date(seconds * 1000).toISOString() });
  const restored = new Map();
  const format = '--format=%H%x01%P%x01%an%x01%ae%x01%at%x01%cn%x01%ce%x01%ct%x01%B';
  for (const entry of git(dir, 'log', '-z', '--all', '--topo-order', '--reverse', format).split('\0').slice(0, -1)) {
    const [id, parent, ...fields] = entry.split('\x01');
    const files = Object.entries(textsOf(readTree(dir, id)));
    const tree = files.map(([path, content]) => ({ path, content, mode: '100644', type: 'blob' }));
    const { sha } = await repo.api('POST', '/git/commits', {
      tree: (await repo.api('POST', '/git/trees', { tree })).sha,
      parents: parent ? [restored.get(parent)] : [],
      author: person(...fields.slice(0, 3)),
      committer: person(...fields.slice(3, 6)),
      message: fields[6],
    });
    restored.set(id, sha);
  }
  for (const line of git(dir, 'show-ref').split('\n')) {
    const [id, ref] = line.split(' ');
    await repo.api('POST', '/git/refs', { ref, sha: restored.get(id) });
  }
}

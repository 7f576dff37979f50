import { sha256 } from '../../src/core/hash';
import type { Comment, Forge, PullRequest } from '../../src/service/ports/forge';
import type { Repository, Snapshot, TreeEntry } from '../../src/service/ports/repository';

export const REPO = { kind: 'github', owner: 'acme', name: 'shop', installation: 1, id: 1, account: 1 } as const;

/** One hosted repository in memory, with GitHub's rules: refs move only forward, and a branch has one open pull request. */
export function memoryGitHub(files: Record<string, string>, now: () => string) {
  const blobs = new Map<string, Uint8Array>();
  const commits = new Map<string, { tree: Map<string, TreeEntry>; message: string; parents: string[] }>();
  const refs = new Map<string, string>();
  const comments: (Comment & { thread: number })[] = [];
  const pulls: PullRequest[] = [];
  const snapshots = new Map<string, Snapshot>();

  const commit: Repository['commit'] = async ({ branch, parent, create, message, changes }) => {
    if (refs.get(branch) !== (create ? undefined : parent)) return undefined;
    const tree = new Map(commits.get(parent)?.tree);
    for (const { path, mode, bytes } of changes) {
      if (!bytes) tree.delete(path);
      else {
        const sha = sha256(bytes).slice(0, 40);
        blobs.set(sha, bytes);
        tree.set(path, { path, mode, sha, size: bytes.length });
      }
    }
    const id = sha256(String(commits.size)).slice(0, 40);
    commits.set(id, { tree, message, parents: parent ? [parent] : [] });
    refs.set(branch, id);
    return id;
  };
  const readFile = async (at: string, path: string) => blobs.get(commits.get(at).tree.get(path)?.sha);
  const changes = Object.entries(files).map(([path, text]) => ({
    path,
    mode: '100644' as const,
    bytes: Buffer.from(text),
  }));
  void commit({ branch: 'main', create: true, message: 'Start', changes });

  const forge: Partial<Forge> = {
    fileUrl: async (branch, path) => `https://github.example/acme/shop/blob/${branch}/${path}`,
    describe: async () => ({
      repo: REPO,
      url: '',
      defaultBranch: 'main',
      isPublic: false,
      archived: false,
      createdAt: '',
    }),
    ensureLabels: async () => {},
    isWriter: async (login) => login !== 'outsider',
    comments: async (thread) => comments.filter((comment) => comment.thread === thread),
    async addComment(thread, body) {
      comments.push({
        id: comments.length + 1,
        thread,
        author: 'squad[bot]',
        ours: true,
        body: String(body),
        createdAt: now(),
        url: '',
      });
      return comments.at(-1);
    },
    async editComment(id, body) {
      comments[id - 1].body = String(body);
      return true;
    },
    removeLabel: async () => {},
    pullRequest: async (number) => pulls.find((pull) => pull.number === number),
    pullRequestsFrom: async (branch) => pulls.filter(({ head }) => head === branch),
    async openPullRequest({ head, base, title, body }) {
      const open = pulls.find((pull) => pull.head === head && pull.state === 'open');
      if (open) return open;
      const number = 100 + pulls.length;
      pulls.push({
        number,
        url: `https://github.example/acme/shop/pull/${number}`,
        title: String(title),
        body: String(body),
        state: 'open',
        head,
        base,
        fromFork: false,
      });
      return pulls.at(-1);
    },
    async editPullRequest(number, body) {
      pulls[number - 100].body = String(body);
    },
    checks: async () => [],
  };

  const repository: Omit<Repository, 'forge'> = {
    base: async () => ({ branch: 'main', commit: refs.get('main'), isPublic: false }),
    head: async (branch) => refs.get(branch),
    commitInfo: async (at) => commits.get(at),
    snapshot(at) {
      const directory = () => Promise.reject(new Error('The simulation has no disk.'));
      if (!snapshots.has(at))
        snapshots.set(at, {
          commit: at,
          entries: async () => commits.get(at).tree,
          read: (path) => readFile(at, path),
          directory,
        });
      return snapshots.get(at);
    },
    readFile,
    listFolder: async (at, folder) => [...commits.get(at).tree.values()].filter(({ path }) => path.startsWith(folder)),
    readEntry: async ({ sha }) => blobs.get(sha),
    changedPaths: async () => [],
    commit,
  };

  const textsOn = (branch: string, folder = '') =>
    new Map(
      [...(commits.get(refs.get(branch))?.tree.values() ?? [])]
        .filter(({ path }) => path.startsWith(folder))
        .map(({ path, sha }) => [path.slice(folder.length), Buffer.from(blobs.get(sha)).toString()]),
    );
  return { repository, forge, comments, pulls, textsOn };
}

import { type Account, INSTALLATIONS, type Json } from './github-emulator';

/** What people have changed on GitHub that the emulator cannot: logins, installations, redirects and vanished issues. */
export class Changes {
  /** What each renamed account or user is now called, by its name in the emulator. */
  readonly logins = new Map<string, string>();
  /** Absent for an account that the App has been taken off. */
  readonly installations: Partial<Record<Account, { id: number; suspended?: boolean }>> = {
    acme: { id: INSTALLATIONS.acme },
    globex: { id: INSTALLATIONS.globex },
  };
  /** The repositories that exist, each with its present path in the emulator. */
  readonly paths = new Map<number, string>();
  /** Former paths. Creating a repository at one ends its redirect. */
  readonly redirects = new Map<string, number>();
  readonly archived = new Set<string>();
  /** By the issue's path: where it was transferred to, or null if it was deleted. */
  readonly goneIssues = new Map<string, string | null>();
  readonly userIds = new Map<number, string>();

  /** JSON as GitHub would now give it. */
  shown = (text: string) =>
    text.replace(/(?<="login":"|"full_name":")[\w-]+(?=["/])/g, (login) => this.logins.get(login) ?? login);

  /** The emulator's name for whoever has this login now. */
  holder(login: string): string {
    const renamed = [...this.logins].find(([, now]) => now === login)?.[0];
    return renamed ?? (this.logins.has(login) ? 'nobody-at-all' : login);
  }

  /** The installation as it is now, if there still is one. */
  installation(listed: Json): Json {
    const now = this.installations[listed.account.login];
    return now && { ...listed, id: now.id, suspended_at: now.suspended ? '2026-01-01T00:00:00Z' : null };
  }
}

const refusal = (status: number, message: string, headers = {}) => Response.json({ message }, { status, headers });

/** Answers as GitHub's documentation says that it does after each of those changes. */
export async function afterChanges(
  changes: Changes,
  request: Request,
  proceed: (request: Request) => Response | Promise<Response>,
) {
  const url = new URL(request.url);
  const { method, headers } = request;
  const redirect = (path: string) =>
    refusal(method === 'GET' ? 301 : 307, 'Moved Permanently', { location: url.origin + path });
  url.pathname = url.pathname
    .replace(/(?<=^\/repos\/|^\/users\/|\/collaborators\/)[\w-]+/g, (login) => changes.holder(login))
    .replace(/^\/user\/(\d+)$/, (_, id) => `/users/${changes.userIds.get(Number(id))}`);
  const head = url.searchParams.get('head');
  if (head)
    url.searchParams.set(
      'head',
      head.replace(/^[\w-]+(?=:)/, (login) => changes.holder(login)),
    );

  const [, repo, rest] = /^(\/repos\/[^/]+\/[^/]+)(.*)$/.exec(url.pathname) ?? [];
  if (changes.paths.has(changes.redirects.get(repo)))
    return redirect(`/repositories/${changes.redirects.get(repo)}${rest}`);
  if (method !== 'GET' && changes.archived.has(repo)) return refusal(403, 'Repository was archived so is read-only.');
  const [, issue, beneath] = /^(.*\/issues\/\d+)(.*)$/.exec(url.pathname) ?? [];
  if (changes.goneIssues.has(issue)) {
    const moved = changes.goneIssues.get(issue);
    return moved ? redirect(moved + beneath) : refusal(410, 'This issue was deleted');
  }

  const asked = Number(/^\/app\/installations\/(\d+)/.exec(url.pathname)?.[1]);
  if (asked) {
    const [account, installed] = Object.entries(changes.installations).find(([, each]) => each?.id === asked) ?? [];
    if (!installed) return refusal(404, 'Not Found');
    if (installed.suspended && method === 'POST') return refusal(403, 'This installation has been suspended');
    url.pathname = url.pathname.replace(String(asked), INSTALLATIONS[account]);
  }

  const response = await proceed(new Request(url, { method, headers, body: (await request.text()) || undefined }));
  const ofInstallations = /^\/app\/installations$|\/installation$/.test(url.pathname);
  const isJson = response.headers.get('content-type')?.includes('json');
  if (!response.ok || !isJson || !(ofInstallations || changes.logins.size)) return response;
  let body = (await response.json()) as Json;
  if (ofInstallations) {
    body = Array.isArray(body) ? body.flatMap((each) => changes.installation(each) ?? []) : changes.installation(body);
  }
  return body ? new Response(changes.shown(JSON.stringify(body)), response) : refusal(404, 'Not Found');
}

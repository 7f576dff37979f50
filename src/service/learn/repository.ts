import { messageOf } from '../../core/errors';
import { briefedRows, LEARNINGS_FILES } from '../../core/learn/file';
import { between, MINUTE } from '../../core/run/time';
import { decodeText } from '../../core/text/decode';
import { repoInPolicy } from '../identity/names';
import { perStore } from '../per-store';
import type { Repository } from '../ports/repository';
import { tenantCalled } from '../served';
import type { Services } from '../services';
import { readTenant } from '../tenant';

const KEPT_MS = 5 * MINUTE;

const keptRows = perStore(() => new Map<string, { at: string; rows: string[] }>());

/** Nothing where the App has no access. One tenant never reaches another's repository, even if the App could. */
export async function learningsRepository(
  services: Services,
  tenant: string,
  fullName: string,
): Promise<Repository | undefined> {
  const [owner = '', name = ''] = fullName.split('/');
  const repo =
    (await tenantCalled(services, owner.toLowerCase())) === tenant
      ? await repoInPolicy(services, tenant, name)
      : undefined;
  return repo && services.repository(repo);
}

/** The merged rows that a brief holds. No run fails for want of them. */
export async function sharedLearnings(services: Services, tenant: string): Promise<string[]> {
  const fullName = (await readTenant(services, tenant)).policy.base.learnings?.repository;
  if (!fullName) return [];
  const [key, at] = [`${tenant}|${fullName}`, services.clock.now()];
  const kept = keptRows(services.store).get(key);
  if (kept && between(kept.at, at) < KEPT_MS) return kept.rows;
  const rows = await mergedRows(services, tenant, fullName).catch((error: unknown) => {
    services.log('learnings-unreadable', { tenant, cause: messageOf(error) });
    return kept?.rows ?? [];
  });
  keptRows(services.store).set(key, { at, rows });
  return rows;
}

async function mergedRows(services: Services, tenant: string, fullName: string): Promise<string[]> {
  const { path } = LEARNINGS_FILES.tenant;
  const repository = await learningsRepository(services, tenant, fullName);
  const bytes = await repository?.readFile((await repository.base()).commit, path);
  return bytes ? briefedRows(path, decodeText(bytes)) : [];
}

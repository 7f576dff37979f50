import picomatch from 'picomatch';
import { fromUsd } from '../cost/money';
import { type Approver, type Policy, samePerson } from './policy';
import { withSettings } from './sandbox';
import { type Override, TENANT_FILE } from './schema';
import { readSettings } from './settings-file';

export interface TenantPolicy {
  /** The policy of a repository that no override names. */
  base: Policy;
  /** In the order they apply: patterns, then exact names. */
  overrides: { pattern: string; settings: Override }[];
  /** Whose Entra tokens act for this tenant. */
  api?: { principals?: string[]; roles?: string[] };
}

const TENANT_WIDE = 'holds for the whole tenant: move it out of this section';
const MISPLACED = {
  monthlyBudget: TENANT_WIDE,
  concurrentRuns: TENANT_WIDE,
  api: TENANT_WIDE,
  tenantId: 'belongs under teams, at the top of the file',
};

export function parseTenantPolicy(fileName: string, text: string, defaults: Policy): TenantPolicy {
  const file = readSettings(fileName, text, TENANT_FILE, MISPLACED);
  const { repositories = {}, api, monthlyBudget, concurrentRuns, ...settings } = file.value;
  const tenantId = settings.teams?.tenantId ?? defaults.teams?.tenantId;
  const overrides = Object.entries(repositories).map(([pattern, settings]) => ({ pattern, settings }));

  if (!tenantId) {
    const cause = 'a Teams channel needs teams.tenantId: add the id of your Entra tenant';
    if (settings.teams?.channel) throw file.problem(['teams', 'channel'], cause);
    const named = overrides.find((override) => override.settings.teams?.channel);
    if (named) throw file.problem(['repositories', named.pattern, 'teams', 'channel'], cause);
  }

  const tenantWide: Policy = {
    ...defaults,
    monthlyBudget: monthlyBudget === undefined ? defaults.monthlyBudget : fromUsd(monthlyBudget),
    concurrentRuns: concurrentRuns ?? defaults.concurrentRuns,
    ...(tenantId && { teams: { ...defaults.teams, tenantId } }),
  };
  const exactness = ({ pattern }: { pattern: string }): number => Number(!pattern.includes('*'));
  return {
    api,
    base: apply(tenantWide, settings, []),
    overrides: overrides.sort((a, b) => exactness(a) - exactness(b)),
  };
}

/** `repoName` is `owner/name`, or the path of a local repository. */
export function policyFor({ base, overrides }: TenantPolicy, repoName: string): Policy {
  return overrides
    .filter(({ pattern }) => {
      const name = pattern.includes('/') ? repoName : (repoName.split(/[/\\]/).at(-1) ?? '');
      return picomatch.isMatch(name, pattern, { nocase: true, dot: true });
    })
    .reduce((policy, { settings }) => apply(policy, settings, base.approvers), base);
}

/** `known` supplies the other id of an approver whom `settings` names by one id alone. */
function apply(policy: Policy, settings: Override, known: Approver[]): Policy {
  const { approvers, gates, runBudget, sandbox, checks, teams, ...plain } = settings;
  const linked = approvers?.map((entry) => ({ ...known.find((person) => samePerson(person, entry)), ...entry }));
  return {
    ...policy,
    ...plain,
    approvers: linked ?? policy.approvers,
    gates: { ...policy.gates, ...gates },
    runBudget: runBudget === undefined ? policy.runBudget : fromUsd(runBudget),
    sandbox: withSettings(policy.sandbox, sandbox),
    checks: { ...policy.checks, ...checks },
    ...(policy.teams && { teams: { ...policy.teams, ...teams } }),
  };
}

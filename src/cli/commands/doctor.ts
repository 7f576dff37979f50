import { join } from 'node:path';
import { execa } from 'execa';
import pc from 'picocolors';
import { type DeployedApp, deployedApp } from '../../adapters/azure/deployed-app';
import { loadCatalog } from '../../adapters/model/catalog';
import { modelSettings } from '../../adapters/model/settings';
import { bubblewrap } from '../../adapters/sandbox/bubblewrap';
import { pricedModel } from '../../core/cost/catalog';
import { BadInput, messageOf } from '../../core/errors';
import { withoutUnresolved } from '../../host/azure-settings';
import { openStore } from '../../host/open-store';
import { defaultPolicyOf, type Env, foldersOf, setting, tenantsOf } from '../../host/settings';
import { ADDED_TENANTS } from '../../service/served';
import { say, sayJson } from '../output';
import { checkAccess, checkAppSettings, resolveSecrets } from './doctor/azure';
import { attempt, type Finding, ok, problem, warning } from './doctor/finding';
import { checkGitHub } from './doctor/github';
import { findAppId, operatorAccess } from './setup/find-app';

const STYLES = { ok: pc.green, warning: pc.yellow, problem: pc.red };
const GITHUB_SETTINGS = ['SQUAD_TENANTS', 'GITHUB_APP_ID', 'GITHUB_APP_PRIVATE_KEY', 'GITHUB_WEBHOOK_SECRET'];

/** It changes nothing and calls no model. */
export async function doctor(
  options: { app?: string; local?: boolean; json?: boolean },
  env: Env = process.env,
  azure = operatorAccess(env),
  open = openStore,
): Promise<void> {
  if (options.app && options.local) throw new BadInput('--app and --local exclude each other. Give one.');
  const id = options.local ? undefined : (options.app ?? findAppId(env));
  const findings = id ? await checkDeployment(await deployedApp(azure, id), open) : await checkMachine(env, open);
  const problems = findings.filter(({ level }) => level === 'problem').length;
  if (problems) process.exitCode = 1;
  if (options.json) return sayJson({ checked: id ?? 'local', findings });
  say(`Checked ${id ?? "this machine's settings"}`, pc.bold);
  for (const { level, text } of findings) say(`${level.padEnd(8)} ${text}`, STYLES[level]);
  say(problems ? `Problems to fix: ${problems}.` : 'No problem was found.', pc.bold);
}

async function checkDeployment(app: DeployedApp, open: typeof openStore): Promise<Finding[]> {
  const env = withoutUnresolved(app.settings);
  const secrets = await attempt(() => resolveSecrets(app, env));
  const models = await attempt(() => checkModels(env));
  const access = await attempt(() => checkAccess(app, env, models[0]?.level === 'ok'));
  const signedUp = env.GITHUB_APP_ID && env.GITHUB_APP_PRIVATE_KEY;
  const github = signedUp ? await checkTenants(env, open, app.url) : [];
  return [...checkAppSettings(app), ...(await checkValues(env)), ...secrets, ...models, ...access, ...github];
}

async function checkMachine(env: Env, open: typeof openStore): Promise<Finding[]> {
  const git = await execa('git', ['--version'], { reject: false });
  const unset = GITHUB_SETTINGS.filter((name) => !setting(env, name));
  const github =
    unset.length === GITHUB_SETTINGS.length
      ? [warning(`Only local repositories are served. For GitHub, set ${unset.join(', ')}.`)]
      : unset.map((name) => problem(`${name} is not set, and serving GitHub needs it. Set it; see docs/deploy.md.`));
  return [
    git.failed ? problem('git cannot be run. Install it.') : ok(`${git.stdout} is installed.`),
    ...(await checkValues(env)),
    ...(await attempt(() => checkModels(env))),
    await checkSandbox(env),
    ...(github.length ? github : await checkTenants(env, open)),
  ];
}

/** The App, on the accounts in SQUAD_TENANTS and on those that were added. */
async function checkTenants(env: Env, open: typeof openStore, serviceUrl?: string): Promise<Finding[]> {
  const unread: Finding[] = [];
  const added = await addedTenants(env, open).catch((error: unknown) => {
    unread.push(warning(`Accounts from "squad tenant add" were not checked. ${messageOf(error)}`));
    return [];
  });
  const found = await attempt(() => checkGitHub(env, [...new Set([...tenantsOf(env), ...added])], serviceUrl));
  return [...unread, ...found];
}

async function addedTenants(env: Env, open: typeof openStore): Promise<string[]> {
  const store = await open(env);
  const rows = await store.list(ADDED_TENANTS).finally(() => store.close());
  return rows.map(({ key }) => key);
}

async function checkValues(env: Env): Promise<Finding[]> {
  const checks = [tenantsOf, defaultPolicyOf].map((read) => attempt(() => read(env) && []));
  return (await Promise.all(checks)).flat();
}

function checkModels(env: Env): Finding[] {
  const { available } = modelSettings(env);
  const catalog = loadCatalog(env);
  for (const model of available) pricedModel(catalog, model);
  return [ok(`Every model has an endpoint and a price: ${available.join(', ')}.`)];
}

async function checkSandbox(env: Env): Promise<Finding> {
  const untested = 'so pull requests will say "not tested"';
  if (setting(env, 'SQUAD_SANDBOX')?.toLowerCase() === 'off')
    return warning(`The sandbox is off, ${untested}. Unset SQUAD_SANDBOX to turn it on.`);
  if (setting(env, 'SQUAD_SANDBOX_ENDPOINT')) return ok('Commands go to the sandbox group.');
  return (await bubblewrap({ workDir: join(foldersOf(env).cache, 'sandbox') }))
    ? ok('Commands run in bubblewrap.')
    : warning(`bubblewrap does not run here, ${untested}. Install it on Linux, or set SQUAD_SANDBOX_ENDPOINT.`);
}

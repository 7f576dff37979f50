import { fromUsd, usdText } from '../../src/core/cost/money';
import { checkLedger } from '../../src/core/ledger/check';
import { DEFAULT_POLICY } from '../../src/core/policy/policy';
import { currentTurn, openGate, type Run } from '../../src/core/run/state';
import { nextSteps } from '../../src/core/run/steps';
import { readPurse } from '../../src/service/calls/purse';
import { acceptEvent } from '../../src/service/github/deliveries';
import { githubActor, threadIdentity } from '../../src/service/github/thread-run';
import { load } from '../../src/service/journal';
import type { ModelReply, Prompt } from '../../src/service/ports/model';
import { answer } from '../../src/service/requests';
import { meteredCost } from '../support/model';
import { Scheduler, START } from './scheduler';
import { CALM, catalog, MODEL, World } from './world';

const REPO = { kind: 'github', owner: 'acme', name: 'shop', installation: 1, id: 1, account: 1 } as const;
const MINUTE = 60_000;
const STORM_ENDS = START + 30 * MINUTE;
const DEADLINE = START + 8 * 60 * MINUTE;

const RESULTS = { lead: { deliverables: [{ owner: 'developer', what: 'Change it' }] }, tester: { verdict: 'Pass' } };

/** Plays one seed: one to three labelled issues through a storm of faults and then calm. Gives what went wrong. */
export async function simulate(seed: number) {
  const time = new Scheduler(seed);
  const realRandom = Math.random;
  Math.random = time.random;
  try {
    return await play(time);
  } finally {
    Math.random = realRandom;
  }
}

async function play(time: Scheduler) {
  const policy = {
    ...DEFAULT_POLICY,
    gates: { plan: time.chance(0.6), push: false },
    runBudget: fromUsd(time.pick([0.5, 10, 10])),
    monthlyBudget: fromUsd(time.pick([1, 500, 500])),
    concurrentRuns: time.pick([1, 8]),
  };
  const violations: string[] = [];
  const billed: { issue: number; billed: { model: string; usage: ModelReply['usage'] } }[] = [];
  const approvalSent = new Set<number>();
  const approvalTaken = new Set<number>();

  function respond(role: string, prompt: Prompt): ModelReply {
    const issue = Number(/Task (\d+)/.exec((prompt.messages[0] as { text: string }).text)[1]);
    if (role === 'developer' && policy.gates.plan && !approvalSent.has(issue))
      violations.push(`gate passed: issue ${issue} was built unapproved`);
    const usage = { input: 1500, cached: 0, cacheWrite: 0, output: time.pick([200, 4000, prompt.maxOutputTokens]) };
    billed.push({ issue, billed: { model: MODEL, usage } });
    const call =
      role === 'developer' && prompt.messages.length === 1
        ? { name: 'write_file', input: { path: `task${issue}.txt`, content: 'done\n' } }
        : { name: 'finish', input: { summary: 'Done.', report: 'Scripted report.', ...RESULTS[role] } };
    return {
      model: MODEL,
      ending: 'complete',
      usage,
      message: { role: 'assistant', text: '', calls: [{ id: 'c1', ...call }] },
    };
  }

  const world = new World(time, policy, respond);
  const level = () => time.pick([0, 0.002, 0.01, 0.03]);
  world.weather = {
    crash: level() / 2,
    refuse: level(),
    landThenTimeOut: level(),
    stall: level() / 4,
    loseWakeUp: level() * 15,
  };
  void time.sleep(STORM_ENDS - START).then(() => {
    world.weather = CALM;
  });

  const runOf = async (issue: number) =>
    (await load(world.store, threadIdentity('acme', REPO, { number: issue, kind: 'issue' }))).run;
  const atRest = (run?: Run) =>
    run && !nextSteps(run).length && (currentTurn(run).ending || openGate(run)?.kind === 'budget');

  /** Labels an issue, and then does what people do: approves, tries to approve without the right, resumes after failures. */
  async function people(issue: number) {
    const sender = { login: 'maintainer', bot: false };
    const details = {
      number: issue,
      id: 1000 + issue,
      title: `Task ${issue}`,
      body: '',
      author: 'maintainer',
      isPullRequest: false,
    };
    const event = {
      kind: 'issue-labeled',
      repo: REPO,
      account: 'acme',
      sender,
      label: 'squad/auto',
      labels: ['squad/auto'],
      fingerprint: `labelling-${issue}`,
      issue: details,
    } as const;
    await time.sleep(time.between(0, 3000));
    await Promise.all(
      Array.from({ length: time.between(1, 2) }, () => world.call((services) => acceptEvent(services, event))),
    );
    for (let run = await runOf(issue); !atRest(run); run = await runOf(issue)) {
      const gate = run && openGate(run);
      // People can answer only what they were shown.
      if (gate && run.views.channels.version >= run.milestone && gate.kind !== 'budget') {
        const say = (login: string, verb: 'approve' | 'resume') =>
          world.call((services) =>
            answer(services, run, { answer: { verb }, by: githubActor(login, login !== 'outsider'), gate: gate.id }),
          );
        if (time.chance(0.3)) {
          await say('outsider', 'approve');
        } else if (gate.kind === 'plan') {
          approvalSent.add(issue);
          const answers = await Promise.all([say('maintainer', 'approve'), say('colleague', 'approve')]);
          const taken = answers.filter(({ refusal }) => !refusal).length;
          if (taken > 1 || (taken && approvalTaken.has(issue)))
            violations.push(`lost approval: issue ${issue} was approved twice`);
          if (taken) approvalTaken.add(issue);
        } else await say('maintainer', 'resume');
      }
      await time.sleep(time.between(5000, 60_000));
    }
  }

  const issues = Array.from({ length: time.between(1, 3) }, (_, index) => index + 1);
  let over = false;
  void Promise.all(issues.map(people))
    .catch((error) => violations.push(`an entrance threw: ${error.stack}`))
    .then(async () => {
      // Calls that were stalled still land, and the sweep settles what they and the dead left behind.
      world.weather = CALM;
      await time.sleep(8 * MINUTE);
      over = true;
    });
  await time.run(() => over, DEADLINE);

  const meter = (issue?: number) =>
    meteredCost({ calls: billed.filter((call) => issue === undefined || call.issue === issue) } as never, catalog);
  const expect = (holds: unknown, what: string) => holds || violations.push(what);
  let journaled = 0;
  for (const issue of issues) {
    const run = await runOf(issue);
    if (!atRest(run)) {
      violations.push(`lost run: issue ${issue} never came to rest`);
      continue;
    }
    journaled += run.spent;
    const done = currentTurn(run).ending?.status === 'done';
    const pulls = world.github.pulls.filter(({ head }) => head === `squad/issue-${issue}`);
    expect(pulls.length === Number(done), `pull requests: issue ${issue} has ${pulls.length}`);
    expect(
      !done || world.github.textsOn(`squad/issue-${issue}`).get(`task${issue}.txt`) === 'done\n',
      `lost change: issue ${issue}`,
    );
    expect(meter(issue) <= policy.runBudget, `budget passed: issue ${issue} cost ${usdText(meter(issue))}`);
    expect(
      meter(issue) <= run.spent,
      `unrecorded spend: issue ${issue} cost ${usdText(meter(issue))}, recorded ${usdText(run.spent)}`,
    );
    const files = world.github.textsOn('squad/ledger', `.copilot-tracking/squad/members/issue-${issue}/`);
    const { failures, totalUsd } = checkLedger(files, { catalog });
    expect(!failures.length, `ledger: issue ${issue}: ${failures[0]}`);
    expect(
      Math.abs(totalUsd - run.spent / 1e9) < 0.0001,
      `ledger: issue ${issue} totals ${totalUsd}, not ${usdText(run.spent)}`,
    );
    expect(
      !approvalTaken.has(issue) || files.get('decisions.md')?.includes('Decision: approved'),
      `lost approval: issue ${issue}`,
    );
  }
  const root = JSON.parse(world.github.textsOn('squad/ledger').get('.copilot-tracking/squad/state.json') ?? '{}');
  const rootTotal = root.currentRun?.estCostUsd;
  expect(
    violations.length || Math.abs(rootTotal - journaled / 1e9) < 0.001,
    `ledger: the federation totals ${rootTotal}`,
  );
  const purse = await readPurse({ store: world.store } as never, 'acme');
  expect(meter() <= policy.monthlyBudget, `budget passed: the month cost ${usdText(meter())}`);
  expect(!purse.holds.length, `${purse.holds.length} holds are left over`);
  expect(violations.length || (purse.months['2027-03'] ?? 0) === journaled, 'the month and the journals disagree');
  return { violations, faults: world.faults, logs: world.logs, runs: issues.length };
}

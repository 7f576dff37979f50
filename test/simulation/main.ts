// npm run simulate -- [first seed] [number of seeds]. With one seed, the service's log is printed too.
import { buildSimulation } from './build';

const simulate = await buildSimulation();
const [first = 1, count = 5000] = process.argv.slice(2).map(Number);
const totals: Record<string, number> = { seeds: count, failedSeeds: 0 };
for (let seed = first; seed < first + count; seed++) {
  const { violations, faults, logs, ...counts } = await simulate(seed);
  for (const [name, times] of Object.entries({ ...counts, ...faults })) totals[name] = (totals[name] ?? 0) + times;
  if (count === 1) console.log(logs.join('\n'));
  for (const violation of violations) console.log(`seed ${seed}: ${violation}`);
  if (violations.length) totals.failedSeeds++;
  if ((seed - first + 1) % 500 === 0) console.log(`${seed - first + 1} seeds played, ${totals.failedSeeds} failed`);
}
console.log(JSON.stringify(totals));
process.exit(totals.failedSeeds ? 1 : 0);

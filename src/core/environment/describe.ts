import { counted } from '../text/counted';
import { cutEnd } from '../text/cut';
import type { Environment, Manager, Project } from './environment';

const MAX_LISTED = 5;

export const MANAGER_NAMES: Record<Manager, string> = {
  npm: 'npm',
  pnpm: 'pnpm',
  yarn: 'Yarn 1',
  berry: 'Yarn',
  uv: 'uv',
  poetry: 'Poetry',
  pip: 'pip',
  go: 'Go',
  cargo: 'Cargo',
  maven: 'Maven',
  gradle: 'Gradle',
  dotnet: '.NET',
};

/** What a role would otherwise find out by a failed command. */
const HINTS: Partial<Record<Manager, string>> = {
  uv: 'Its virtual environment is active.',
  poetry: 'Its virtual environment is active.',
  pip: 'Its virtual environment is active.',
  maven: 'Use mvn, not ./mvnw.',
  gradle: 'Use gradle, not ./gradlew.',
};

/** A few lines for a role: what is installed, and how the tests run. Users pay for each word of it on every call. */
export function describeEnvironment({ projects }: Environment): string {
  if (projects.length === 0) return 'No package manager was detected, so no dependencies are installed.';
  const more = projects.slice(MAX_LISTED).map(({ folder }) => folder || '.');
  return [
    ...projects.slice(0, MAX_LISTED).map(describeProject),
    ...(more.length > 0 ? [`Also installed: ${cutEnd(more.join(', '), 200)}.`] : []),
  ].join('\n');
}

function describeProject({ manager, folder, members, test }: Project): string {
  const place = folder ? ` in ${cutEnd(folder, 80)}/` : '';
  const size = members.length > 0 ? ` (${counted(members.length, 'member')})` : '';
  const short = test?.replace(
    /\(failed=0; for each in .*; do \(cd "\.\/\$each" && (.*)\) \|\| failed=1.*/,
    '$1 (in each member)',
  );
  const tests = short ? `Tests: ${cutEnd(short, 160)}` : 'No tests were found.';
  return [`${MANAGER_NAMES[manager]}${place}${size}: dependencies are installed.`, HINTS[manager], tests]
    .filter(Boolean)
    .join(' ');
}

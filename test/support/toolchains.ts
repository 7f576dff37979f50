import { homedir } from 'node:os';
import { join } from 'node:path';

/** Where `.ci/run` installs the six ecosystems' toolchains, Node's package managers and its test runners. */
export const TOOLCHAINS = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'squad-service-ci/toolchains');

/** Puts them first on this test file's `PATH`. Other tests keep the machine's own Python and Java. */
export function useToolchains(): void {
  // rustup finds its toolchains in the home folder, which a test may replace.
  process.env.RUSTUP_HOME ??= join(homedir(), '.rustup');
  const folders = ['bin', 'lib/dotnet', 'rust/bin'].map((folder) => join(TOOLCHAINS, folder));
  process.env.PATH = [...folders, process.env.PATH].join(':');
}

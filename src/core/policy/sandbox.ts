/** A private registry. Policy holds only the name of its credential. */
interface Feed {
  url: string;
  token?: string;
  publicRepositories?: boolean;
}

/** How a repository is built and tested. What it leaves out is detected. */
export interface SandboxPolicy {
  /** Prepares the workspace once the dependencies are installed, before any command. */
  setup?: string;
  /** Whether that command may use the network. It sees no file that a role wrote. */
  setupNetwork: boolean;
  /** Takes the place of the detected test commands. */
  test?: string;
  image?: string;
  /** Whether dependencies are fetched at all. */
  fetch: boolean;
  /** Hosts that a fetch may reach, besides the ecosystem's registries. */
  hosts: string[];
  feeds: Feed[];
  /** Patterns of files that are named like secrets and are none, so that commands get them. With a list, tests get no others. */
  fixtures?: string[];
  timeoutSeconds: number;
  memoryMb: number;
}

export const DEFAULT_SANDBOX: SandboxPolicy = {
  setupNetwork: false,
  fetch: true,
  hosts: [],
  feeds: [],
  timeoutSeconds: 900,
  memoryMb: 4096,
};

/** To deny the set-up command the network is to deny fetching too, unless `fetch` stands beside it. */
export function withSettings(policy: SandboxPolicy, settings: Partial<SandboxPolicy> = {}): SandboxPolicy {
  return { ...policy, ...settings, fetch: settings.fetch ?? (policy.fetch && settings.setupNetwork !== false) };
}

/** A repository names what the tenant has not, and can only lower or turn off the rest. */
export function tightened(policy: SandboxPolicy, wanted: Partial<SandboxPolicy> = {}): SandboxPolicy {
  return {
    ...policy,
    setup: policy.setup ?? wanted.setup,
    test: policy.test ?? wanted.test,
    image: policy.image ?? wanted.image,
    setupNetwork: policy.setupNetwork && wanted.setupNetwork !== false,
    fetch: policy.fetch && (wanted.fetch ?? wanted.setupNetwork) !== false,
    timeoutSeconds: Math.min(policy.timeoutSeconds, wanted.timeoutSeconds ?? Infinity),
    memoryMb: Math.min(policy.memoryMb, wanted.memoryMb ?? Infinity),
  };
}

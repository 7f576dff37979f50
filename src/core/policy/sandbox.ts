import { z } from 'zod';
import { publicRepositories } from './outside';

/** A private registry. Policy holds only the name of its credential. */
export type Feed = z.infer<typeof feed>;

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

const HOST = String.raw`[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?(:\d{1,5})?`;

const host = z
  .string()
  .toLowerCase()
  .overwrite((text) => text.replace(/^https:\/\/|\/$/g, ''))
  .regex(new RegExp(`^${HOST}$`), 'must list host names such as codeload.github.com, with no path and no *');

const feed = z.strictObject({
  url: z
    .string({ error: 'is missing: give the https address of the feed' })
    .regex(
      /^(https:\/\/[\w.-]+|http:\/\/(127\.0\.0\.1|localhost))(:\d{1,5})?(\/[^\s?#]*)?$/,
      'must be an https address, with no name, password or query in it',
    )
    .refine(URL.canParse, 'must be an https address')
    .describe('Its address. The credential is sent to this path and those under it'),
  token: z
    .string()
    .regex(/^[A-Za-z0-9]{1,20}$/, 'must be a name of letters and digits, such as PACKAGES, and never the token itself')
    .toUpperCase()
    .optional()
    .describe('The NAME in the setting SQUAD_FEED_<TENANT>_<NAME>, which holds a token or user:password'),
  publicRepositories,
});

export const IMAGE = z
  .string()
  .regex(/^[a-z0-9][\w./:@-]{0,299}$/i, 'must name an image, such as mcr.microsoft.com/devcontainers/python:3.12')
  .describe('The container image that commands run in, on Azure');

/** What widens a fetch's reach, and so is the tenant's alone to set. */
export const REACH = {
  hosts: z.array(host).max(50).describe("Hosts that a fetch may reach, besides the ecosystem's registries"),
  feeds: z.array(feed).max(20).describe('Private registries'),
};

/** To deny the set-up command the network is to deny fetching too, unless `fetch` stands beside it. */
export function withSettings(policy: SandboxPolicy, settings: Partial<SandboxPolicy> = {}): SandboxPolicy {
  return { ...policy, ...settings, fetch: settings.fetch ?? settings.setupNetwork ?? policy.fetch };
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

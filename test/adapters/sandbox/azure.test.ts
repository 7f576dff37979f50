import { afterAll, beforeAll, describe } from 'vitest';
import { azureSandbox } from '../../../src/adapters/sandbox/azure-machine';
import { removeTempFolders } from '../../support/git';
import { lacksGroup, startSandboxGroup } from '../../support/sandbox-group';
import { sandboxContract } from './contract';

describe.skipIf(lacksGroup)('Container Apps Sandboxes, against a stand-in', () => {
  let group: Awaited<ReturnType<typeof startSandboxGroup>>;
  beforeAll(async () => {
    group = await startSandboxGroup();
  });
  afterAll(() => group.close().then(removeTempFolders));

  sandboxContract(() => azureSandbox(group.options));
});

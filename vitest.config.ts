import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    exclude: ['test/fixtures/**'],
    globalSetup: ['test/support/build-once.ts'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // The simulation's bundles are plain JavaScript, which Node loads as it is.
    server: { deps: { external: [/[/\\]\.cache[/\\]/] } },
  },
});

import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/projects/*.check.ts'],
    // Each installs a project, and some build it.
    testTimeout: 600_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});

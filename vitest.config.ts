import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^tidemark$/, replacement: source("index.ts") },
      { find: /^tidemark\/testing$/, replacement: source("testing/index.ts") },
      { find: /^tidemark\/schema\/(\w+)$/, replacement: source("storage/$1/schema.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Whatever the shell holds, no test and no child process can reach the real API.
    env: {
      ANTHROPIC_API_KEY: "dummy-key",
      ANTHROPIC_AUTH_TOKEN: "",
      ANTHROPIC_BASE_URL: "http://127.0.0.1:9",
    },
  },
});

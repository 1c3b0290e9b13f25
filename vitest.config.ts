import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

const BOTH_DIALECTS = [
  "test/behaviour/*.test.ts",
  "test/property/*.test.ts",
  "test/inspector/pages.test.ts",
  "test/adapters/{use-chat,untrusted-browser,fetch}.test.ts",
];
// PGlite lives inside one process, so on PostgreSQL these need a server.
const NEED_SERVER = process.env.TIDEMARK_TEST_POSTGRES_URL
  ? ["test/processes/*.test.ts", "test/postgres/server.test.ts"]
  : [];

export default defineConfig({
  resolve: {
    alias: [
      { find: /^tidemark$/, replacement: source("index.ts") },
      { find: /^tidemark\/ai-sdk$/, replacement: source("adapters/ai-sdk/index.ts") },
      { find: /^tidemark\/testing$/, replacement: source("testing/index.ts") },
      { find: /^tidemark\/schema\/(\w+)$/, replacement: source("storage/$1/schema.ts") },
    ],
  },
  test: {
    globalSetup: "test/support/build.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 10 } },
    // Whatever the shell holds, no test and no child process can reach the real API.
    env: {
      ANTHROPIC_API_KEY: "dummy-key",
      ANTHROPIC_AUTH_TOKEN: "",
      ANTHROPIC_BASE_URL: "http://127.0.0.1:9",
      MASTRA_TELEMETRY_DISABLED: "1",
      MASTRA_OFFLINE: "1",
      MASTRA_AUTO_REFRESH_PROVIDERS: "false",
      LANGSMITH_TRACING: "false",
      LANGCHAIN_TRACING_V2: "false",
      DO_NOT_TRACK: "1",
    },
    projects: [
      {
        extends: true,
        test: { name: "sqlite", include: ["test/**/*.test.ts"], exclude: ["test/postgres/**"] },
      },
      {
        extends: true,
        test: {
          name: "postgres",
          include: [...BOTH_DIALECTS, "test/postgres/{pglite,schemas}.test.ts", ...NEED_SERVER],
          env: { TIDEMARK_TEST_DIALECT: "postgres" },
        },
      },
    ],
  },
});

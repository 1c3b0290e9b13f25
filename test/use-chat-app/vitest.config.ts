import { defineConfig } from "vitest/config";
import root from "../../vitest.config.ts";

// These tests need the example to be built, so `.ci/example` runs them and `npm test` does not.
const { projects: _projects, globalSetup: _globalSetup, ...shared } = root.test!;

export default defineConfig({ ...root, test: { ...shared, include: ["test/use-chat-app/*.browser.ts"] } });

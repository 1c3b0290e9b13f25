import { execFileSync } from "node:child_process";
import type { TestProject } from "vitest/node";

/** Child processes import the built package, as users do. */
export default function build(project: TestProject) {
  if (project.isRootProject()) execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
}

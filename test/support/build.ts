import { execFileSync } from "node:child_process";

/** Child processes import the built package, as users do. */
export default function build() {
  execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
}

import { spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, parse } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const DOCS = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
const PAGES = [
  "README.md",
  "examples/README.md",
  "examples/use-chat/README.md",
  ...DOCS.map((name) => `docs/${name}`),
];
const SOURCES = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".ts"))
  .map((name) => join("src", name));
const FENCED_BLOCK = /^ *```(.*)\n([^]*?)^ *```$/gm;

/** What a snippet may use without declaring it. */
const GLOBALS = `
  declare const store: import("tidemark").Store;
  declare const target: import("tidemark").Store;
  declare const chat: import("tidemark").Conversation;
  declare const client: import("@anthropic-ai/sdk").default;
  declare const createAnthropic: typeof import("@ai-sdk/anthropic").createAnthropic;
  declare function accountOf(request: Request): Promise<string>;
`;

/** What an `@example` may use besides. `answerQuestion` stands for an application's code under test. */
const EXAMPLE_GLOBALS = `
  declare global {
    const createFakeApi: typeof import("tidemark/testing").createFakeApi;
    const expect: typeof import("vitest").expect;
    function answerQuestion(sdk: typeof client, question: string): Promise<string>;
  }
`;

const TSCONFIG = {
  extends: join(ROOT, "tsconfig.json"),
  // The project lies in node_modules, which may be a link to a folder outside the repository.
  compilerOptions: { noEmit: true, declaration: false, rootDir: parse(ROOT).root, moduleDetection: "force" },
  include: ["**/*.ts", join(ROOT, "examples/*.ts"), join(ROOT, "test/live/live.ts")],
};

const read = (page: string) => readFileSync(join(ROOT, page), "utf8");
const prose = (page: string) => read(page).replace(FENCED_BLOCK, "");

/** A file for each snippet, padded so that an error gives its line in the page. */
function snippetFiles(page: string, markdown = read(page)): [path: string, code: string][] {
  return [...markdown.matchAll(FENCED_BLOCK)]
    .filter(([, language]) => /^(ts|typescript)\b/.test(language!))
    .map(({ 2: code, index }, number) => {
      const fenceLine = markdown.slice(0, index).split("\n").length;
      return [`${page}.${number + 1}.ts`, "\n".repeat(fenceLine) + code];
    });
}

/** A file for each `@example` in a source file, fenced or not, padded like a snippet. */
function exampleFiles(path: string, source = read(path)): [path: string, code: string][] {
  return [...source.matchAll(/\* @example\b([^]*?)(?=\* @\w|\*\/)/g)].map(({ 1: text, index }, number) => {
    const padding = source.slice(0, index).replace(/[^\n]/g, "");
    return [`${path}.${number + 1}.ts`, padding + text!.replace(/^ *\* ?(```.*)?/gm, "")];
  });
}

/** Compiles the files and the examples in a project that depends on the built package, and lists the errors. */
function typeErrors(files: [path: string, code: string][]) {
  const cache = join(ROOT, "node_modules/.cache");
  mkdirSync(cache, { recursive: true });
  const project = mkdtempSync(join(cache, "docs-"));
  onTestFinished(() => rmSync(project, { recursive: true }));

  function write(path: string, content: string) {
    mkdirSync(dirname(join(project, path)), { recursive: true });
    writeFileSync(join(project, path), content);
  }
  write("package.json", JSON.stringify({ type: "module" }));
  write("tsconfig.json", JSON.stringify(TSCONFIG));
  write("globals.d.ts", GLOBALS);
  for (const [path, code] of files) write(path, code);
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules/tidemark"), "junction");

  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, "--pretty", "false"], {
    cwd: project,
    encoding: "utf8",
  });
  return (stdout + stderr).split(/\n(?! )/).filter(Boolean);
}

/** The anchors that GitHub gives a page's headings. */
function anchors(page: string) {
  const slugs = [...prose(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const repeats = slugs.slice(0, index).filter((earlier) => earlier === slug).length;
    return repeats ? `${slug}-${repeats}` : slug;
  });
}

function relativeLinks(page: string) {
  const links = prose(page)
    .replace(/`[^`]*`/g, "")
    .matchAll(/\]\(([^)\s]+)|^\[[^\]]+\]: (\S+)/gm);
  return [...links]
    .map(([, inline, reference]) => inline ?? reference!)
    .filter((link) => !URL.canParse(link));
}

function resolves(page: string, link: string) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), decodeURIComponent(path)) : page;
  if (!existsSync(join(ROOT, target))) return false;
  return !anchor || !target.endsWith(".md") || anchors(target).includes(anchor);
}

test("the snippets and the examples compile, and a wrong snippet does not", () => {
  const snippets = PAGES.flatMap((page) => snippetFiles(page));
  const wrong = snippetFiles("wrong.md", "```ts\nawait chat.send(42);\n```");

  expect(snippets).not.toEqual([]);
  expect(typeErrors([...snippets, ...wrong])).toEqual([
    expect.stringMatching(/^wrong\.md\.1\.ts\(2,\d+\): error TS2345/),
  ]);
});

test("every @example in the source compiles, and a wrong one does not", () => {
  const examples = SOURCES.flatMap((path) => exampleFiles(path));
  const wrong = exampleFiles("wrong", "/**\n * @example\n * ```ts\n * await chat.send(42);\n * ```\n */");

  expect(examples).not.toEqual([]);
  expect(typeErrors([["example-globals.ts", EXAMPLE_GLOBALS], ...examples, ...wrong])).toEqual([
    expect.stringMatching(/^wrong\.1\.ts\(4,\d+\): error TS2345/),
  ]);
});

test.each(PAGES)("the links in %s lead somewhere", (page) => {
  expect(relativeLinks(page).filter((link) => !resolves(page, link))).toEqual([]);
});

test("a link to a missing file or heading does not", () => {
  expect(relativeLinks("docs/api.md")).toContain("errors.md");
  expect(resolves("docs/api.md", "missing.md")).toBe(false);
  expect(resolves("docs/api.md", "errors.md#missing")).toBe(false);
});

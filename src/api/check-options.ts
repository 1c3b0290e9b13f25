import { z } from "zod";
import { TidemarkError } from "../errors.ts";
import { capture } from "../history/json.ts";
import { LIMITS } from "../limits.ts";
import type { Metadata } from "../anthropic/client.ts";
import { USAGE_GROUPS } from "../storage/queries/usage.ts";

/** The most that Node's timers and PostgreSQL's integers hold. */
const MAX_INT32 = 2 ** 31 - 1;

export const whole = z.int().min(0).max(MAX_INT32);
export const positive = z.int().min(1).max(MAX_INT32);
export const callback = z.custom((value) => typeof value === "function", "expected a function");
export const signal = z.instanceof(AbortSignal);
const object = z.record(z.string(), z.unknown());
const key = z.string().min(1);
const instructions = z.string().max(16_000);

// Neither a NUL nor half an emoji survives as PostgreSQL text, and two ids must never become one.
const UNSTORABLE = /[\0\p{Cs}]/u;
const name = z
  .string()
  .min(1)
  .max(LIMITS.idLength)
  .refine((text) => !UNSTORABLE.test(text), "holds a NUL or a lone surrogate");

export function options<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType {
  return z.strictObject(shape).partial();
}

const ours = (reason: string): z.ZodType => z.never({ error: reason });

// Loose, so that a param which the API gains later needs no new release.
const params = z
  .looseObject({
    model: z.string().min(1),
    max_tokens: whole,
    system: z.union([z.string(), z.array(z.looseObject({}))]),
    tools: z.array(z.custom((tool) => typeof tool === "object" && tool !== null, "expected a tool")),
    mcp_servers: z.array(z.looseObject({})),
    betas: z.array(z.string()),
    messages: ours("the store supplies these; use append() or send()"),
    stream: ours("use stream() instead"),
    compaction: ours("use the `compaction` option beside `params`, or compact()"),
    thread: ours("a server-held thread cannot carry a summary"),
    output_format: ours("use `output_config.format` instead"),
    context_management: z
      .looseObject({ edits: z.array(z.looseObject({ type: z.string() })).optional() })
      .nullable()
      .refine(
        (management) => !management?.edits?.some(({ type }) => type.startsWith("compact_")),
        "threshold compaction cannot run beside on-demand compaction; remove that edit",
      ),
  })
  .partial();

const compaction = options({ atTokens: z.int().min(1), keepTurns: whole, instructions, auto: z.boolean() });
const decision = z.union(
  [z.literal(true), z.strictObject({ deny: z.string() })],
  "expected true or { deny: reason }",
);
const isClient = (value: unknown): boolean =>
  typeof value === "function" ||
  typeof (value as { beta?: { messages?: unknown } } | null)?.beta?.messages === "object";

const isDatabase = (value: unknown): boolean => Boolean(value) && ["string", "object"].includes(typeof value);

const metadataFilter = z.record(
  z.string(),
  z.union([z.string(), z.number(), z.boolean(), z.null()], "expected a string, number, boolean or null"),
);
const owner = { account: name, user: name };
// Taken as absent, a `user` that is undefined by mistake would erase or export the whole account.
const NO_UNDEFINED_OWNER = [
  (given: unknown): boolean =>
    Object.entries(given as object).every(([key, value]) => !(key in owner) || value !== undefined),
  "an owner that is given must not be undefined",
] as const;
const duration = z.int().min(0).max(1e12);
const rowPage = { after: whole, before: whole, limit: whole, order: z.enum(["asc", "desc"]) };
const sweep = {
  ...owner,
  minTokens: whole,
  idleMs: duration,
  metadata: metadataFilter,
  concurrency: positive.max(1000),
  requestsPerMinute: z.number().min(0.1),
  limit: whole,
  maxInputTokens: z.int().min(0),
  batch: z.boolean(),
  dryRun: z.boolean(),
  signal,
  onProgress: callback,
};

export const SCHEMAS = {
  store: z
    .strictObject({
      client: z.custom(isClient, "expected an Anthropic SDK client, or a function that returns one"),
      params,
      compaction,
      durability: z.enum(["full", "normal"]),
      schema: z.enum(["migrate", "verify"]),
      leaseMs: positive,
      waitMs: whole,
      onSettingsChange: z.enum(["apply", "keep"]),
      beforeRequest: callback,
      clock: callback,
      needsApproval: callback,
    })
    .partial()
    .extend({ database: z.custom(isDatabase, "expected a path, a postgres:// URL or a connection") }),
  conversation: options({ params, compaction, metadata: object, ...owner, needsApproval: callback }),
  params,
  send: options({
    key,
    params,
    metadata: object,
    messageId: name,
    pin: z.boolean(),
    needsApproval: callback,
    decisions: z.union(
      [z.record(z.string(), decision), z.map(z.string(), decision)],
      "expected true or { deny: reason } for each call id",
    ),
    replaceFrom: positive,
    precededBy: z.array(z.unknown()),
    maxIterations: positive,
    whenBusy: z.enum(["wait", "steer", "interrupt", "reject"]),
    expectSeq: whole,
    signal,
  }),
  enqueue: options({
    key,
    metadata: object,
    messageId: name,
    reply: z.boolean(),
    tx: z.custom((tx) => typeof tx === "object" && tx !== null, "expected a connection or a transaction"),
  }),
  follow: options({ turnId: name, after: z.string().nullable(), signal }),
  fetch: options({ history: z.enum(["full", "new"]) }),
  cancel: options({ turnId: name }),
  pending: options({ running: z.boolean() }),
  work: options({
    conversation: callback,
    concurrency: positive.max(10_000),
    maxAttempts: positive,
    maxAgeMs: duration,
    signal,
  }),
  append: options({ key, expectSeq: whole, metadata: object, pin: z.boolean() }),
  transcript: options({ ...rowPage, messageId: name, include: z.array(z.enum(["rewound", "failed"])) }),
  explain: z.tuple([positive, options(rowPage)]),
  compact: options({ keepTurns: whole, instructions, dryRun: z.boolean(), signal }),
  update: options({ metadata: object, ...owner }),
  sweep: options(sweep),
  schedule: z.tuple([z.string(), options({ ...sweep, timezone: z.string() })]),
  list: options({
    metadata: metadataFilter,
    ...owner,
    idPrefix: name,
    due: z.boolean(),
    interrupted: z.boolean(),
    order: z.enum(["id", "newest", "updated"]),
    failing: z.boolean(),
    preview: z.boolean(),
    limit: positive.max(10_000),
    cursor: z.string(),
  }),
  usage: options({
    by: z.array(z.enum(USAGE_GROUPS)),
    from: z.date(),
    to: z.date(),
    ...owner,
    metadata: metadataFilter,
  }),
  prune: options({
    idleMs: duration,
    archivedMs: duration,
    ...owner,
    metadata: metadataFilter,
    dryRun: z.boolean(),
    signal,
    onProgress: callback,
  }).refine(
    (given) => ["idleMs", "archivedMs"].some((key) => (given as Record<string, unknown>)[key] !== undefined),
    "give `idleMs`, `archivedMs` or both: nothing is removed by default",
  ),
  compactions: options({ id: name, before: whole, order: z.enum(["asc", "desc"]), limit: whole }),
  turns: options({ id: name, after: name, before: name, order: z.enum(["asc", "desc"]), limit: whole }),
  timeline: options({ points: positive.max(2000) }),
  patch: object,
  export: options(owner).refine(...NO_UNDEFINED_OWNER),
  erase: options({ ...owner, signal, onProgress: callback })
    .refine(...NO_UNDEFINED_OWNER)
    .refine(
      (given) => Object.keys(owner).some((key) => key in (given as object)),
      "give `account`, `user` or both",
    ),
  fork: options({ atSeq: whole }),
  import: z.custom(
    (records) =>
      typeof records === "object" &&
      records !== null &&
      (Symbol.iterator in records || Symbol.asyncIterator in records),
    "expected an array or an async iterable of records",
  ),
  search: z.tuple([
    z.string().max(10_000),
    options({
      conversation: name,
      metadata: metadataFilter,
      ...owner,
      limit: positive.max(1000),
      cursor: z.string(),
    }),
  ]),
  check: options({ signal, onProgress: callback }),
  close: options({ timeoutMs: whole }),
};

/** Throws `invalid_option` unless `value` fits. Zod's messages name keys and types, never values. */
export function check(schema: z.ZodType, value: unknown, call: string): void {
  const issues = schema.safeParse(value).error?.issues;
  if (!issues) return;
  const problems = issues.map(({ path, message }) =>
    path.length > 0 ? `\`${path.join(".")}\`: ${message}` : message,
  );
  const known =
    issues.some(({ code, path }) => code === "unrecognized_keys" && path.length === 0) &&
    schema instanceof z.ZodObject;
  const remedy = known ? ` Its options are ${Object.keys(schema.shape).join(", ")}.` : "";
  throw new TidemarkError("invalid_option", `Bad argument to ${call}(). ${problems.join("; ")}.${remedy}`);
}

export function checkId(id: unknown): void {
  if (typeof id === "string" && id.length > LIMITS.idLength) {
    throw new TidemarkError(
      "limit_exceeded",
      `A conversation id is at most ${LIMITS.idLength} characters. Use a shorter one.`,
    );
  }
  if (typeof id !== "string" || id === "" || UNSTORABLE.test(id)) {
    throw new TidemarkError(
      "invalid_option",
      "A conversation id must be a non-empty string with no NUL or lone surrogate.",
    );
  }
}

export function metadataJson(metadata: Metadata | undefined): string | undefined {
  return metadata && capture(metadata, "`metadata`", "invalid_option", LIMITS.metadataBytes).json;
}

export function checkedClock(clock: () => number): () => number {
  return () => {
    const time = Math.round(clock());
    if (time >= 0 && Number.isSafeInteger(time)) return time;
    throw new TidemarkError(
      "invalid_option",
      "`clock` must return the milliseconds since 1970, as Date.now() does.",
    );
  };
}

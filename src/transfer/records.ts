import { z } from "zod";
import { WITHHELD_REASONS } from "../history/withheld.ts";
import { ARCHIVE_REASONS, COMPACTION_STATUSES, ROLES, TURN_STATUSES } from "../storage/records.ts";
import { LIMITS } from "../limits.ts";

// The export format: a header, then settings, compactions, messages, turns, queued turns and usage, then
// an end marker.

export const FORMAT_VERSION = 2;

/** Without a zone, the same file would mean other times on another machine. */
const TIME_WITH_ZONE = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)$/;

const seq = z
  .int()
  .min(0)
  .max(2 ** 31 - 1);
const time = z
  .string()
  .refine(
    (text) => TIME_WITH_ZONE.test(text) && Date.parse(text) >= 0,
    "expected a time with a zone, such as 2027-01-02T08:00:00Z",
  );
const object = z.record(z.string(), z.unknown());
const storable = z.string().regex(/^[^\0]*$/, "holds a NUL");

const reason = z.enum(WITHHELD_REASONS);
const withheld = z.intersection(
  z.object({
    reason,
    error: z.string().optional(),
    retryAt: z.number().optional(),
    guessed: z.literal(true).optional(),
  }),
  z.union([
    z.object({
      seq,
      path: z.array(seq).optional(),
      field: z.string().optional(),
      citation: seq.optional(),
      keep: seq.optional(),
    }),
    z.object({ throughSeq: seq, callId: z.string() }),
    z.object({ throughSeq: seq, field: z.string(), blockType: z.string().optional() }),
    z.object({ throughSeq: seq, digest: z.string() }),
    z.object({ throughSeq: seq, name: z.string() }),
    z.object({ compactionId: z.string(), dropped: z.literal(true).optional(), model: z.string().optional() }),
  ]),
);
const withheldContent = z.object({
  seq,
  blockIndex: seq.nullable(),
  part: z.enum(["message", "block", "field", "citation", "summary"]),
  reason,
  error: z.string().nullable(),
});

const header = z.object({
  type: z.literal("conversation"),
  format: z
    .int()
    .min(1)
    .max(FORMAT_VERSION, "this export was written by a newer Tidemark; upgrade the package"),
  id: z.string(),
  metadata: object.nullable(),
  account: storable.nullable(),
  user: storable.optional(),
  settings: z.string().nullable(),
  lastSeq: seq,
  contextTokens: seq,
  createdAt: time,
  updatedAt: time,
  /** What the request builder must remember. Leases and back-off are left behind. */
  state: z
    .object({
      thinkingFloor: seq,
      staleThinking: z.enum(["settings", "seam", "undo", "withheld", "mismatch", "requested"]),
      reshapedAtSeq: seq,
      prunedThrough: seq,
      unpinned: z.array(seq),
      withheld: z.array(withheld),
      container: z.object({ id: z.string(), expiresAt: z.number() }),
    })
    .partial(),
  /** Calls whose tools had been started, and so must never be run again. */
  startedCalls: z.array(z.string()),
  /** The persistent messages that the current summary covers. */
  standing: z.array(z.object({ seq, message: z.unknown() })),
});

const settings = z.object({
  type: z.literal("settings"),
  hash: z.string(),
  params: object,
  policy: z.object({
    atTokens: z.int().min(1),
    keepTurns: seq,
    auto: z.boolean(),
    instructions: z.string().optional(),
  }),
});

const compaction = z.object({
  type: z.literal("compaction"),
  id: z.string(),
  watermark: seq,
  previousId: z.string().nullable(),
  status: z.enum(COMPACTION_STATUSES).exclude(["running"]),
  trigger: z.enum(["auto", "manual", "overflow", "sweep", "import"]),
  error: storable.nullable(),
  tokensBefore: seq,
  tokensAfter: seq.nullable(),
  /** The message that holds the summary. */
  block: z
    .custom(
      (message) =>
        typeof (message as { content?: [{ content?: unknown }] } | null)?.content?.[0]?.content === "string",
    )
    .nullable(),
  coverage: z
    .object({
      watermark: seq,
      tipSeq: seq,
      lastRole: z.enum(ROLES),
      awaitsReply: z.boolean(),
      /** The seqs of the persistent messages that the summary covers. */
      standing: z.array(seq),
      omitsInstructions: z.literal(true).optional(),
    })
    .nullable(),
  droppedMedia: z.array(z.object({ seq, type: z.string() })),
  swappedAtSeq: seq.nullable(),
  undoneAtSeq: seq.nullable(),
  createdAt: time,
  finishedAt: time.nullable(),
});

const turnId = z.guid().lowercase();
const messageId = storable.min(1).max(LIMITS.idLength);

const turn = z.object({
  type: z.literal("turn"),
  id: turnId,
  status: z.enum(TURN_STATUSES).exclude(["queued", "running"]),
  inputSeq: seq.nullable(),
  lastSeq: seq.nullable(),
  startSeq: seq,
  tipSeq: seq.nullable(),
  attempts: seq,
  error: storable.nullable(),
  key: storable.max(64).nullable(),
  fingerprint: storable.max(64).nullable(),
  createdAt: time,
  finishedAt: time,
});

const queuedTurn = turn.pick({ id: true, key: true, fingerprint: true, createdAt: true }).extend({
  type: z.literal("queued"),
  position: z.int32(),
  message: z.unknown(),
  metadata: object.nullable(),
  messageId: messageId.optional(),
  pinned: z.boolean(),
  /** What it is to be run with; see `TurnOptions`. */
  options: z
    .object({
      params: object,
      handleParams: object,
      maxIterations: seq.min(1),
      approval: z.enum(["store", "handle", "call"]),
      runnable: z.array(z.string()),
      noReply: z.literal(true),
    })
    .partial(),
});

const plainMessage = z.object({
  type: z.literal("message"),
  message: z.unknown(),
  metadata: object.nullish(),
  messageId: messageId.optional(),
  createdAt: time.optional(),
});

const message = plainMessage.extend({
  seq: seq.min(1),
  state: z.enum(["live", ...ARCHIVE_REASONS]),
  createdAt: time,
  compactionId: z.string().optional(),
  leftAtSeq: seq.optional(),
  turnId: turnId.optional(),
  key: storable.max(64).optional(),
  /** The row's flags; see `RowFlags`. */
  marks: z
    .object({
      stop: z.enum(["paused", "cut_off", "discarded"]),
      pinned: z.literal(true),
      /** On a repeated copy: the seqs of the persistent messages that it repeats. */
      restates: z.array(seq),
      keyed: z.object({ fingerprint: z.string(), count: seq.optional() }),
      awaitsApproval: z.array(z.string()),
      denied: z.record(z.string(), z.string()),
      endsTurn: z.literal(true),
    })
    .partial()
    .optional(),
  reply: z
    .object({
      envelope: object,
      /** What the request was built from; see `RequestOrigin`. */
      basis: z
        .object({
          compactionId: z.string().nullable(),
          settingsHash: z.string().nullable(),
          thinkingFloor: seq,
          withheld: z.array(withheldContent).optional(),
        })
        .optional(),
    })
    .optional(),
});

const usage = z.object({
  type: z.literal("usage"),
  account: storable.nullable(),
  user: storable.optional(),
  kind: z.enum(["turn", "compaction"]),
  model: storable,
  requestId: storable.nullable(),
  usage: object,
  createdAt: time,
});

export const PlainRecord = plainMessage;
export const ExportRecord = z.discriminatedUnion("type", [
  header,
  settings,
  compaction,
  turn,
  queuedTurn,
  message,
  usage,
  z.object({ type: z.literal("end") }),
]);

/** One line of an export. Each is plain JSON. */
export type ExportRecord = z.infer<typeof ExportRecord>;
/** A message from elsewhere. A stream of these alone is imported as if it were appended. */
export type PlainRecord = z.infer<typeof PlainRecord>;
export type RecordOf<Type extends ExportRecord["type"]> = Extract<ExportRecord, { type: Type }>;

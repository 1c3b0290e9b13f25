import { deriveHistory, EMPTY_HISTORY, extendHistory } from "../history/history.ts";
import { assembleMessage } from "./rules/incoming.ts";
import { parseFrozen } from "../history/json.ts";
import { NO_FLAGS, type RowFlags, type Message, type Row } from "../history/row.ts";
import type { StoredSettings } from "../history/settings.ts";
import {
  onlyAddsTo,
  type ConversationRecord,
  type LiveRecord,
  type MessageRecord,
} from "../storage/records.ts";
import type { Reading } from "../storage/storage.ts";
import { nextVersion, stampOf } from "../storage/versions.ts";
import type { Draft } from "./rules/draft.ts";
import { dueAt } from "../compaction/rules/due.ts";
import type { Snapshot, State } from "./rules/snapshot.ts";

// Converts between database records and the snapshots that transitions work on.

const NO_STATE: State = {};

export function emptySnapshot(id: string): Snapshot {
  return {
    id,
    conversation: undefined,
    state: NO_STATE,
    settings: undefined,
    rows: [],
    history: EMPTY_HISTORY,
    length: 0,
  };
}

/** Builds on `known` where the reading holds only the rows added since. */
export function decodeSnapshot(
  { conversation, rows }: Reading,
  settings: StoredSettings | undefined,
  known?: Snapshot,
): Snapshot {
  const state = parseState(conversation.state);
  const added = rows.map(decodeLiveRow);
  const base = known?.conversation && onlyAddsTo(conversation, known.conversation) ? known : undefined;
  return {
    id: conversation.id,
    conversation,
    state,
    settings,
    rows: base ? base.rows.concat(added) : added,
    history: base ? extendHistory(base.history, added, state) : deriveHistory(added, state),
    length: (base?.length ?? 0) + lengthOf(added, 0),
  };
}

/** The snapshot that committing the draft will make. */
export function encodeSnapshot(draft: Draft): Snapshot & { conversation: ConversationRecord } {
  const { id, base, settings, rows, history, size, lastSeq, now, reshaped } = draft;
  const state = size.media === (draft.state.media ?? 0) ? draft.state : { ...draft.state, media: size.media };
  const before = base.conversation;
  const version = nextVersion(before?.version);
  const indexedSeq = before?.indexedSeq ?? 0;
  const conversation: ConversationRecord = {
    id,
    version,
    epoch: before && !reshaped ? before.epoch : stampOf(version),
    metadata: draft.metadata,
    account: draft.account,
    user: draft.user,
    settingsHash: settings?.hash ?? null,
    lastSeq,
    contextTokens: size.tokens,
    contextBytes: size.bytes,
    dueAt: placeInQueue(dueAt(draft), before?.dueAt ?? null, now),
    indexedSeq,
    unindexed: lastSeq > indexedSeq ? 1 : 0,
    turnId: state.turn?.id ?? null,
    turnExpiresAt: state.turn?.expiresAt ?? null,
    backoffUntil: state.backoff?.until ?? null,
    openCalls: history.openCalls.length,
    writtenAt: now,
    state: before && state === base.state ? before.state : JSON.stringify(state),
    createdAt: before?.createdAt ?? draft.times?.createdAt ?? now,
    // Bookkeeping is not activity: a sweep must not make an idle conversation look busy.
    updatedAt: before?.lastSeq === lastSeq ? before.updatedAt : (draft.times?.updatedAt ?? now),
  };
  const length = reshaped ? lengthOf(rows, 0) : base.length + lengthOf(rows, base.rows.length);
  return { id, conversation, state, settings, rows, history, length };
}

export function decodeRow({ seq, role, content, extra, flags }: MessageRecord): Row {
  return decodeLiveRow([seq, role, content, extra, flags]);
}

/** A message that no one else holds, so the caller may change it. */
export function parseMessage({
  role,
  content,
  extra,
}: Pick<MessageRecord, "role" | "content" | "extra">): Message {
  return {
    role,
    ...(content !== null && { content: JSON.parse(content) as unknown }),
    ...(extra !== null && (JSON.parse(extra) as object)),
  } as Message;
}

export function parseFlags(json: string | null): RowFlags {
  return json === null ? NO_FLAGS : (JSON.parse(json) as RowFlags);
}

export function parseState(json: string): State {
  return JSON.parse(json) as State;
}

/**
 * A conversation that is due now keeps the time when it first became due, so a capped sweep takes the
 * longest waiting first.
 */
function placeInQueue(due: number | null, before: number | null, now: number): number | null {
  // A second early, so that a sweep whose reading of the clock is a little behind ours still finds it.
  return due === 0 ? Math.min(before ?? Infinity, now - 1000) : due;
}

function decodeLiveRow([seq, role, content, extra, flags]: LiveRecord): Row {
  return {
    seq,
    message: assembleMessage(
      role,
      content === null ? undefined : parseFrozen(content),
      extra === null ? undefined : parseFrozen<object>(extra),
    ),
    flags: parseFlags(flags),
    length: (content?.length ?? 0) + (extra?.length ?? 0) + (flags?.length ?? 0),
  };
}

function lengthOf(rows: readonly Row[], from: number): number {
  let length = 0;
  for (let index = from; index < rows.length; index++) length += rows[index]!.length;
  return length;
}

import { randomUUID } from "node:crypto";
import type { z } from "zod";
import { TidemarkError } from "../errors.ts";
import { acceptMessage } from "../conversation/rules/incoming.ts";
import type { Committer } from "../conversation/committer.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { append, type Appended } from "../conversation/rules/append.ts";
import { adoptCodeSettings, type CodeSettings } from "../conversation/rules/code-settings.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { ExportRecord, PlainRecord, type RecordOf } from "./records.ts";
import { invalid, jsonOf, Restoration } from "./restoration.ts";
import { isUIMessage, recordsOfUIMessage, type UIMessageLike } from "../adapters/ai-sdk/import-messages.ts";

export type ImportItem = ExportRecord | PlainRecord | UIMessageLike;
export type ImportSource = Iterable<ImportItem> | AsyncIterable<ImportItem>;

/**
 * Creates a conversation from an export, or from plain messages, in one transaction. An error about one
 * record has its place in the source as `details.index`. `finish` gets the last word on the draft.
 */
export async function importConversation(
  committer: Committer,
  id: string,
  codeSettings: CodeSettings,
  source: ImportSource,
  finish?: (draft: Draft) => void,
): Promise<{ seq: number }> {
  // Said now, before a long file is read in vain. The commit checks again.
  if (await selectConversation(committer.db, id)) throw alreadyExists(id);
  const plain: Appended[] = [];
  /** The index of each record that becomes a live row. */
  const liveIndexes: number[] = [];
  const callIds = new Set<string>();
  let restoration: Restoration | undefined;
  try {
    let index = 0;
    for await (const record of source) {
      try {
        if (index === 0 && (record as ExportRecord | null)?.type === "conversation") {
          restoration = new Restoration(
            checked(ExportRecord, record) as RecordOf<"conversation">,
            codeSettings,
          );
        } else if (restoration) {
          const valid = checked(ExportRecord, record);
          restoration.add(valid);
          if (valid.type === "message" && valid.state === "live") liveIndexes.push(index);
        } else {
          for (const each of isUIMessage(record) ? recordsOfUIMessage(record, callIds) : [record]) {
            plain.push(toAppended(checked(PlainRecord, each)));
            liveIndexes.push(index);
          }
        }
      } catch (error) {
        throw atIndex(error, index);
      }
      index++;
    }
    if (index === 0) throw invalid("There is no message to import");
    if (restoration && !restoration.ended) throw invalid("The export has no end marker, so it was cut short");

    const seq = await committer.transact(id, (draft) => {
      if (draft.exists) throw alreadyExists(id);
      try {
        if (restoration) restore(draft, restoration, codeSettings);
        else {
          append(draft, codeSettings, {
            messages: plain,
            metadata: undefined,
            key: undefined,
            expectSeq: undefined,
            newId: randomUUID,
            subject: "The message",
          });
        }
      } catch (error) {
        throw atIndex(error, liveIndexes[(error as TidemarkError).details?.index as number]);
      }
      finish?.(draft);
      return draft.lastSeq;
    });
    return { seq };
  } finally {
    restoration?.spool.close();
  }
}

function restore(draft: Draft, restoration: Restoration, codeSettings: CodeSettings): void {
  restoration.applyTo(draft);
  adoptCodeSettings(draft, { ...codeSettings, metadata: codeSettings.metadata ?? draft.metadata });
}

/** It was billed somewhere else, so it brings no usage with it. */
function toAppended({ message, metadata, messageId, createdAt }: PlainRecord): Appended {
  const { envelope: _, ...accepted } = acceptMessage(message, "The message");
  return {
    ...accepted,
    messageId,
    metadata: jsonOf(metadata) ?? undefined,
    createdAt: createdAt === undefined ? undefined : Date.parse(createdAt),
  };
}

function checked<Schema extends z.ZodType>(schema: Schema, record: unknown): z.infer<Schema> {
  const { data, error } = schema.safeParse(record);
  if (!error) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw invalid(`The record is not valid${path.length > 0 ? ` at \`${path.join(".")}\`` : ""}: ${message}`);
}

function atIndex(error: unknown, index: number | undefined): unknown {
  if (!(error instanceof TidemarkError) || index === undefined) return error;
  return new TidemarkError(error.code, error.message, { details: { ...error.details, index } });
}

function alreadyExists(id: string): TidemarkError {
  return new TidemarkError(
    "already_exists",
    `The conversation ${JSON.stringify(id)} already exists. Use another id, or delete it first.`,
  );
}

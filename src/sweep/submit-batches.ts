import { randomUUID } from "node:crypto";
import type { BatchCreateParams } from "@anthropic-ai/sdk/resources/beta/messages/batches";
import { localFailure } from "../compaction/summarize.ts";
import { classifyFault, type Fault } from "../history/fault.ts";
import { omit } from "../history/json.ts";
import type { Request } from "../history/build-request.ts";
import type { Subject } from "../runtime/api.ts";
import type { Client } from "../runtime/client.ts";
import { subjectOf, type Runtime } from "../runtime/runtime.ts";
import type { SweepDetail } from "../runtime/sweep-report.ts";
import { insertBatch } from "../storage/queries/batches.ts";
import { claimCompaction, renewClaim, type Claimed, type Order } from "../transitions/claim.ts";
import { settleFault } from "../transitions/settle.ts";
import { identityOf } from "./client-health.ts";
import { detailOf } from "./tally.ts";

/** Far below the API's own limits, so that what waits to be sent stays small. */
const MAX_ITEMS = 1000;
const MAX_BYTES = 32 * 1024 * 1024;
/** A claim lasts until its batch is sent, and then for the day that a batch may take and a day to collect it. */
const GATHERING_LEASE_MS = 15 * 60_000;
const SUBMITTED_LEASE_MS = 48 * 3_600_000;

interface Item {
  readonly subject: Subject;
  readonly claimed: Claimed;
  readonly request: Request;
}

/** Gathers claimed summaries, and sends them as Message Batches. */
export class BatchSubmitter {
  readonly #runtime: Runtime;
  readonly #order: Order;
  readonly #onOutcome: (detail: SweepDetail, client: Client, fault?: Fault) => void;
  /** One batch has one client and one set of headers. */
  #groups = new Map<unknown, { client: Client; byHeaders: Map<string, Item[]> }>();
  #gathered = { items: 0, bytes: 0, since: performance.now() };

  constructor(
    runtime: Runtime,
    order: Order,
    onOutcome: (detail: SweepDetail, client: Client, fault?: Fault) => void,
  ) {
    this.#runtime = runtime;
    this.#order = { ...order, batch: true };
    this.#onOutcome = onOutcome;
  }

  /** Answers whether the conversation was claimed. Its outcome is told when it is known. */
  async add(id: string, client: Client): Promise<boolean> {
    const { conversations, api } = this.#runtime;
    const claimId = randomUUID();
    const { claimed, subject } = await conversations.transact(id, (draft) => ({
      claimed: claimCompaction(draft, this.#order, claimId, GATHERING_LEASE_MS),
      subject: subjectOf(draft),
    }));
    if (typeof claimed === "string") {
      this.#onOutcome({ id, status: "skipped", reason: claimed }, client);
      return false;
    }

    let request: Request;
    try {
      ({ request } = await api.prepare(subject, "compaction", claimed.request, client));
    } catch (error) {
      await this.#fail({ subject, claimed, request: claimed.request }, client, localFailure(error).fault);
      return true;
    }
    const group = this.#groups.get(identityOf(client)) ?? { client, byHeaders: new Map<string, Item[]>() };
    const headers = JSON.stringify(headersOf(request));
    const items = group.byHeaders.get(headers) ?? [];
    items.push({ subject, claimed, request });
    this.#groups.set(identityOf(client), group);
    group.byHeaders.set(headers, items);

    const gathered = this.#gathered;
    gathered.bytes += claimed.stage.summarized.bytes + claimed.settings.preambleSize.bytes;
    const isOld = performance.now() - gathered.since > GATHERING_LEASE_MS / 3;
    if (++gathered.items >= MAX_ITEMS || gathered.bytes >= MAX_BYTES || isOld) await this.flush();
    return true;
  }

  async flush(): Promise<void> {
    const groups = this.#groups;
    this.#groups = new Map();
    this.#gathered = { items: 0, bytes: 0, since: performance.now() };
    for (const { client, byHeaders } of groups.values()) {
      for (const items of byHeaders.values()) await this.#submit(client, items);
    }
  }

  async #submit(client: Client, items: Item[]): Promise<void> {
    const { conversations, activity } = this.#runtime;
    const { storage } = conversations;
    const headers = headersOf(items[0]!.request);
    // In an item, `betas` would go into the body. Only the batch's own become the header.
    const requests = items.map(({ claimed, request }) => ({
      custom_id: claimed.claim.record.id,
      params: omit(request, "betas", "user_profile_id", "workspace_id"),
    }));
    let batchId: string;
    try {
      // A retry after a lost answer would be a second batch, paid for and never collected.
      const options = { maxRetries: 0, signal: activity.interrupted };
      batchId = (
        await client.beta.messages.batches!.create({ ...headers, requests } as BatchCreateParams, options)
      ).id;
    } catch (error) {
      const fault = classifyFault(error);
      // A refusal of the whole batch says nothing about what any one conversation should change.
      const shared = ["account", "transient", "aborted"].includes(fault.kind)
        ? fault
        : localFailure(error).fault;
      for (const item of items) await this.#fail(item, client, shared);
      return;
    }

    await insertBatch(
      storage,
      { id: batchId, workspaceId: headers.workspace_id ?? null, createdAt: storage.now() },
      items.map(({ subject, claimed }) => ({
        compactionId: claimed.claim.record.id,
        conversationId: subject.id,
        account: subject.account,
      })),
    );
    await Promise.all(
      items.map(async ({ subject: { id }, claimed: { claim, stageTokens } }) => {
        await conversations.transact(id, (draft) => renewClaim(draft, claim.record.id, SUBMITTED_LEASE_MS));
        conversations.snapshots.forget(id);
        this.#onOutcome(
          { id, status: "submitted", watermark: claim.record.watermark, inputTokens: stageTokens },
          client,
        );
      }),
    );
  }

  async #fail({ subject: { id }, claimed }: Item, client: Client, fault: Fault): Promise<void> {
    const { compaction } = await this.#runtime.conversations.transact(id, (draft) =>
      settleFault(draft, this.#order, claimed, fault),
    );
    this.#onOutcome(detailOf(id, compaction, 0), client, fault);
  }
}

function headersOf({
  betas,
  user_profile_id,
  workspace_id,
}: Request): Pick<Request, "betas" | "user_profile_id" | "workspace_id"> {
  return {
    betas: (betas ?? []).toSorted(),
    ...(user_profile_id && { user_profile_id }),
    ...(workspace_id && { workspace_id }),
  };
}

import type { BatchCreateParams } from "@anthropic-ai/sdk/resources/beta/messages/batches";
import { localFailure, type Pace } from "../compaction/summarize.ts";
import { classifyFault } from "../anthropic/rules/faults.ts";
import type { AttemptFault } from "../compaction/rules/end-attempt.ts";
import { omit } from "../history/json.ts";
import type { Request } from "../history/build-request.ts";
import type { ConversationIdentity } from "../anthropic/api.ts";
import type { Client } from "../anthropic/client.ts";
import { parseState } from "../conversation/codec.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { SweepDetail } from "./report.ts";
import { insertBatch } from "../storage/queries/batches.ts";
import { selectStates } from "../storage/queries/conversations.ts";
import { renewCompactionLease, type ClaimedCompaction } from "../compaction/rules/claim.ts";
import type { CompactionJob } from "../compaction/rules/plan-compaction.ts";
import { endAttemptWithFault } from "../compaction/rules/end-attempt.ts";
import { detailOf } from "./tally.ts";
import { commitClaim } from "../compaction/run-compaction.ts";

/** Far below the API's own limits, so that what waits to be sent stays small. */
const MAX_ITEMS = 1000;
const MAX_BYTES = 32 * 1024 * 1024;
/**
 * The compaction lease first lasts until the batch is sent. It is then extended by a day for the batch and
 * a day to collect it.
 */
const GATHERING_LEASE_MS = 15 * 60_000;
const SUBMITTED_LEASE_MS = 48 * 3_600_000;

interface Item {
  readonly identity: ConversationIdentity;
  readonly claimed: ClaimedCompaction;
  readonly request: Request;
}

/** Claims conversations, and sends their summary requests as Message Batches. */
export class BatchSubmitter {
  readonly #runtime: Runtime;
  readonly #job: CompactionJob;
  readonly #pace: Pace;
  readonly #onOutcome: (detail: SweepDetail, client: Client, fault?: AttemptFault) => void;
  /**
   * One batch has one client object and one set of headers. Two clients that look alike may still be two
   * tenants', as a `fetch` or a middleware can send a request anywhere.
   */
  #groups = new Map<Client, Map<string, Item[]>>();
  #gathered = { items: 0, bytes: 0, since: performance.now() };

  constructor(
    runtime: Runtime,
    job: CompactionJob,
    pace: Pace,
    onOutcome: (detail: SweepDetail, client: Client, fault?: AttemptFault) => void,
  ) {
    this.#runtime = runtime;
    this.#job = { ...job, batch: true };
    this.#pace = pace;
    this.#onOutcome = onOutcome;
  }

  /** Returns whether the conversation was claimed. Its outcome is told when it is known. */
  async add(id: string, client: Client): Promise<boolean> {
    const { api } = this.#runtime;
    const { claimed, identity } = await commitClaim(this.#runtime, id, this.#job, GATHERING_LEASE_MS);
    if (typeof claimed === "string") {
      this.#onOutcome({ id, status: "skipped", reason: claimed }, client);
      return false;
    }

    let request: Request;
    try {
      ({ request } = await api.prepare(identity, "compaction", claimed.request, client));
    } catch (error) {
      await this.#fail([{ identity, claimed, request: claimed.request }], client, localFailure(error).fault);
      return true;
    }
    const byHeaders = this.#groups.get(client) ?? new Map<string, Item[]>();
    const headers = JSON.stringify(headersOf(request));
    const items = byHeaders.get(headers) ?? [];
    items.push({ identity, claimed, request });
    this.#groups.set(client, byHeaders.set(headers, items));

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
    for (const [client, byHeaders] of groups) {
      for (const items of byHeaders.values()) await this.#submit(client, items);
    }
  }

  async #submit(client: Client, gathered: Item[]): Promise<void> {
    for (let items = gathered, retries = 0; ;) {
      if (!(await this.#pace.admit())) {
        return this.#fail(items, client, {
          kind: "aborted",
          description: "The sweep was stopped before this summary was submitted.",
        });
      }
      items = await this.#stillClaimed(items, client);
      if (items.length === 0) return;

      const created = await this.#create(client, items);
      if ("id" in created) return this.#record(created.id, items, client);
      const fault = classifyFault(created.error);
      const blamed = items[Number(/requests\.(\d+)\./.exec(fault.description)?.[1])];
      if (blamed) {
        await this.#fail([blamed], client, { kind: "permanent", description: fault.description });
        items = items.filter((item) => item !== blamed);
        continue;
      }
      // Only a request that was turned away is known to have made no batch. A second would be paid for twice.
      if (
        fault.kind === "transient" &&
        fault.throttled &&
        this.#pace.retryDelay(fault, retries++) !== undefined
      ) {
        continue;
      }
      // A refusal of the whole batch says nothing about what any one conversation should change.
      return this.#fail(
        items,
        client,
        ["account", "transient", "aborted"].includes(fault.kind) ? fault : localFailure(created.error).fault,
      );
    }
  }

  /** Drops the items that have lost their compaction lease, so that a deleted conversation is never sent. */
  async #stillClaimed(items: Item[], client: Client): Promise<Item[]> {
    const states = await selectStates(
      this.#runtime.committer.db,
      items.map(({ identity }) => identity.id),
    );
    const held = new Set(states.map(({ state }) => parseState(state).compactionLease?.record.id));
    const isHeld = ({ claimed }: Item): boolean => held.has(claimed.lease.record.id);
    for (const item of items) {
      if (!isHeld(item)) {
        this.#onOutcome({ id: item.identity.id, status: "skipped", reason: "stale" }, client);
      }
    }
    return items.filter(isHeld);
  }

  #create(client: Client, items: Item[]): Promise<{ id: string } | { error: unknown }> {
    // In an item, `betas` would go into the body, and `speed` and `fallbacks` are refused.
    const requests = items.map(({ claimed, request }) => ({
      custom_id: claimed.lease.record.id,
      params: omit(request, "betas", "user_profile_id", "workspace_id", "speed", "fallbacks"),
    }));
    const params = { ...headersOf(items[0]!.request), requests } as BatchCreateParams;
    return client.beta.messages
      .batches!.create(params, { maxRetries: 0, signal: this.#runtime.activity.interrupted })
      .catch((error: unknown) => ({ error }));
  }

  async #record(batchId: string, items: Item[], client: Client): Promise<void> {
    const { committer } = this.#runtime;
    await insertBatch(
      committer.db,
      {
        id: batchId,
        workspaceId: items[0]!.request.workspace_id ?? null,
        createdAt: committer.db.now(),
      },
      items.map(({ identity, claimed }) => ({
        compactionId: claimed.lease.record.id,
        account: identity.account,
        user: identity.user,
      })),
    );
    await Promise.all(
      items.map(async ({ identity: { id }, claimed: { lease, stageTokens } }) => {
        await committer.visit(id, () =>
          committer.transact(id, (draft) => renewCompactionLease(draft, lease.record.id, SUBMITTED_LEASE_MS)),
        );
        this.#onOutcome(
          { id, status: "submitted", watermark: lease.record.watermark, inputTokens: stageTokens },
          client,
        );
      }),
    );
  }

  async #fail(items: Item[], client: Client, fault: AttemptFault): Promise<void> {
    for (const [
      index,
      {
        identity: { id },
        claimed,
      },
    ] of items.entries()) {
      const { compaction } = await this.#runtime.committer.transact(id, (draft) =>
        endAttemptWithFault(draft, this.#job, claimed, fault),
      );
      // It was one request, and counts against its client once.
      this.#onOutcome(detailOf(id, compaction, 0), client, index === 0 ? fault : undefined);
    }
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

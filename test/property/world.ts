import { expect } from "vitest";
import type { Conversation, Store } from "tidemark";
import type { FakeHold } from "tidemark/testing";
import { filler, markers, tool } from "../support/messages.ts";
import { createRig, THINKING, type Rig } from "../support/setup.ts";

export type Side = 0 | 1;

/** A call that is stuck at the API until a later step releases it. */
export interface InFlight {
  hold: FakeHold;
  done: Promise<any>;
  /** Its lease has run out since it started. */
  expired?: boolean;
}

/**
 * The system under test, two stores on one database, beside the model of it. Every piece of dialogue holds
 * a numbered marker, and the model is the list of markers that have been acknowledged.
 */
export class World {
  rig!: Rig;
  stores!: [Store, Store];
  /** Stores that were replaced in the middle of a call. They may start a summary when it ends. */
  leftBehind: Store[] = [];
  id = "chat";
  said: number[] = [];
  /** How many of those are left only in a summary. */
  pruned = 0;
  hasPruned = false;
  /** What the last request held, and what the one behind each reply did. */
  lastSeen!: { summary: string | undefined; verbatim: number[] };
  seenByReply = new Map<number, World["lastSeen"]>();
  /** The seq of each system instruction that stands, by its text. */
  instructions = new Map<string, number>();
  toolRuns: string[] = [];
  systemPrompt = "Be brief.";
  /** What the fake answers to the next turns; when this is empty, marked text. */
  script: (() => any)[] = [];
  summary: InFlight | undefined;
  turn: (InFlight & { input: number; reply: number }) | undefined;
  /** The inputs that were queued and are not in the history yet, in order. */
  queue: { marker: number; turnId: string; reply: boolean }[] = [];
  /** The next tool to run waits for this. */
  insideTool: (() => Promise<unknown>) | undefined;
  readonly problems: string[] = [];
  #nextMarker = 1;

  /** In a tight window turns must wait for summaries, so none is held. */
  constructor(readonly tight: boolean) {}

  async start() {
    this.rig = await createRig({
      compaction: { atTokens: 900 },
      api: {
        ...(this.tight && { contextWindow: 1100 }),
        respond: ({ kind, body }) => {
          if (kind === "summary") return undefined;
          this.#checkRequest(body.messages);
          return this.script.length > 0 ? this.script.shift()!() : this.say();
        },
      },
    });
    this.stores = [this.rig.store, await this.rig.open()];
  }

  chat(side: Side): Conversation {
    const run = async (_input: unknown, { toolUse }: any) => {
      const { insideTool } = this;
      this.insideTool = undefined;
      this.toolRuns.push(toolUse.id);
      const found = this.say();
      await insideTool?.();
      return found;
    };
    const tools = [
      tool("lookup", run),
      tool("refund", run),
      { type: "web_search_20250305", name: "web_search" } as const,
    ];
    return this.stores[side].conversation(this.id, {
      account: "owner",
      params: { ...THINKING, system: this.systemPrompt, tools },
    });
  }

  newMarker() {
    return this.#nextMarker++;
  }

  /** Text that the model expects to be stored next. */
  say(marker = this.newMarker()) {
    this.said.push(marker);
    return this.textOf(marker);
  }

  textOf(marker: number) {
    return `#${marker} ${filler(40)}`;
  }

  unsay(marker: number) {
    this.said = this.said.filter((other) => other !== marker);
  }

  async idle() {
    for (const store of [...this.leftBehind, ...this.stores]) await store.idle();
  }

  /** The guarantees that can be read off the state. The steps check those about waiting and repair. */
  async check() {
    await this.idle();
    const { api, sql, events } = this.rig;
    const [messages, seenByOther] = [await this.chat(0).messages(), await this.chat(1).messages()];
    const ledger = await this.chat(0).compactions();

    expect(markers(await this.chat(1).transcript()), "nothing acknowledged is lost").toEqual(
      this.said.slice(this.pruned),
    );
    expect([...this.problems, ...this.rig.refusals()], "every request is valid").toEqual([]);
    expect(dialogueIn(api.expand(messages)), "the model sees each message once").toEqual(this.said);
    expect(seenByOther, "both stores agree").toEqual(messages);
    expect(ledger.filter(({ status }) => status === "running").length).toBeLessThanOrEqual(1);
    expect(new Set(this.toolRuns).size, "no tool runs twice").toBe(this.toolRuns.length);
    expect(events("error").filter(({ error }) => !error.status)).toEqual([]);

    const queued = await sql("select id from tidemark_turns where status = 'queued' order by position");
    expect(
      queued.map(({ id }) => id),
      "the queue holds what was accepted and has not run",
    ).toEqual(this.queue.map(({ turnId }) => turnId));

    const newest = ledger.findLast(({ status }) => status === "applied");
    const blocks = await sql(
      `select content from tidemark_messages where seq = 0 and conversation_id = '${this.id}'`,
    );
    expect(
      blocks.map(({ content }) => JSON.parse(content)),
      "the newest block leads",
    ).toEqual(newest ? [messages[0].content] : []);
    if (newest) expect(messages[0].content).toMatchObject([{ content: newest.summary }]);
    api.requests.length = 0;
  }

  #checkRequest(messages: any[]) {
    const seen = dialogueIn(this.rig.api.expand(messages));
    if (String(seen) !== String(this.said)) {
      this.problems.push(`sent ${String(seen)}, but said ${String(this.said)}`);
    }
    const summary =
      messages[0].content?.[0]?.type === "compaction" ? messages[0].content[0].content : undefined;
    this.lastSeen = { summary, verbatim: dialogueIn(messages) };
    const sent = JSON.stringify(messages);
    // No system message may follow a paused turn, so instructions wait until it ends.
    if (messages.at(-1).role === "assistant") return;
    for (const rule of this.instructions.keys()) {
      if (!sent.includes(rule)) this.problems.push(`${rule} no longer applies`);
    }
  }
}

function dialogueIn(messages: unknown[]) {
  return markers(messages.filter((message) => !JSON.stringify(message).includes("repeated from earlier")));
}

import { is, sql, type SQL } from "drizzle-orm";
import { PgTable } from "drizzle-orm/pg-core";
import { portableStatements } from "../queries/writes.ts";
import type { Commit, ConversationRecord, LiveRecord, PortableWrite, Write } from "../records.ts";
import type { Reading, Storage } from "../storage.ts";
import { descendsFrom, reachesCreation } from "../versions.ts";
import type { Connection, Retrying } from "./connection.ts";
import { POSTGRES } from "./dialect.ts";
import type { Query, RowMode } from "./driver.ts";
import { commitUnknown } from "./errors.ts";
import { selectSnapshot, selectVersion, toReading } from "./reads.ts";
import * as tables from "./schema.ts";
import { compile, guardedCommit, changesOf, plainChange, type Statement } from "./statements.ts";

const READ: Retrying = { inTransaction: false, repeat: "read" };
/** Kept small, because each combination of writes in a one-statement commit is compiled separately. */
const MAX_WRITES_AT_ONCE = 5;

export class PostgresStorage implements Storage {
  readonly dialect = POSTGRES;
  readonly now: () => number;
  readonly #connection: Connection;
  readonly #release: () => Promise<void>;
  /** The server's clock less our monotonic one, as of the last answer. Our wall clock plays no part. */
  #clockOffset = 0;

  constructor(
    connection: Connection,
    serverTime: number,
    release: () => Promise<void>,
    clock?: () => number,
  ) {
    this.now = clock ?? (() => Math.round(performance.now() + this.#clockOffset));
    this.#connection = connection;
    this.#release = release;
    this.#setClock(serverTime);
  }

  async read(id: string, known: ConversationRecord | undefined): Promise<Reading | undefined> {
    if (known) {
      const [current] = await this.#select<[string, number]>(selectVersion(id), "array");
      if (!current) return undefined;
      this.#setClock(current[1]);
      if (current[0] === known.version) return { conversation: known, rows: [] };
    }
    const reading = toReading(await this.#select<LiveRecord>(selectSnapshot(id, known), "array"));
    if (reading) this.#setClock(reading.clock);
    return reading;
  }

  commit(commit: Commit): Promise<boolean> {
    const { conversation, writes, bulk } = commit;
    // The parts of one statement run in no order, so only a commit that moves no rows can be one.
    const changes = writes.map((write) => changesOf(conversation.id, write));
    // A compaction must also end before the next one opens, as only one may be running.
    const isOrdered = writes.some(({ kind }) => kind === "updateCompaction");
    const isOneStatement =
      !bulk &&
      !isOrdered &&
      writes.length <= MAX_WRITES_AT_ONCE &&
      changes.every((each) => each !== undefined);
    const first = guardedCommit(commit, isOneStatement ? changes.flat() : []);
    const rest = isOneStatement ? [] : writes.flatMap((write) => statementsOf(conversation.id, write));

    return this.#connection.run(
      { inTransaction: !isOneStatement, repeat: "guarded" },
      async (query, inDoubt) => {
        const [written] = await query<[number]>(first.text, first.values, "array", first.name);
        if (!written) return inDoubt && (await hasLanded(query, commit));
        this.#setClock(written[0]);
        for (const { text, values } of rest) await query(text, values);
        for (const write of bulk ?? []) {
          for (const { text, values } of statementsOf(conversation.id, write)) await query(text, values);
        }
        return true;
      },
    );
  }

  select<T>(query: SQL): Promise<T[]> {
    return this.#select(compile(query), "object");
  }

  execute(statements: readonly SQL[], { repeatable } = { repeatable: false }): Promise<number> {
    return this.#connection.run(
      { inTransaction: statements.length > 1 || !repeatable, repeat: repeatable ? "guarded" : "unsafe" },
      async (query) => {
        let returned = 0;
        for (const { text, values, name } of statements.map(compile)) {
          returned = (await query(text, values, "object", name)).length;
        }
        return returned;
      },
    );
  }

  async vacuum(): Promise<void> {
    await this.#select(
      compile(
        sql`vacuum (analyze) ${sql.join(
          Object.values(tables).filter((table) => is(table, PgTable)),
          sql`, `,
        )}`,
      ),
      "array",
    );
  }

  close(): Promise<void> {
    return this.#release();
  }

  #select<Row>({ text, values, name }: Statement, rowMode: RowMode): Promise<Row[]> {
    return this.#connection.run(READ, (query) => query<Row>(text, values, rowMode, name));
  }

  #setClock(clock: number): void {
    this.#clockOffset = Number(clock) - performance.now();
  }
}

function statementsOf(id: string, write: Write): Statement[] {
  return (
    changesOf(id, write)?.map(plainChange) ??
    portableStatements(POSTGRES, id, write as PortableWrite).map(compile)
  );
}

/** A repeated commit found the conversation changed: by its own first try, or by someone else? */
async function hasLanded(query: Query, { before, conversation, writes }: Commit): Promise<boolean> {
  const { text, values } = selectVersion(conversation.id);
  const [[version] = [""]] = await query<[string]>(text, values, "array");
  if (descendsFrom(version, conversation.version) || (version === "" && writes[0]?.kind === "erase")) {
    return true;
  }
  if (before ? descendsFrom(version, before.version) : reachesCreation(version)) return false;
  throw commitUnknown();
}

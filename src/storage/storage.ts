import type { SQL } from "drizzle-orm";
import type { Commit, ConversationRecord, LiveRecord } from "./records.ts";
import type { HostTransaction } from "./sources.ts";

/**
 * All that a dialect provides. It decides nothing: it reads snapshots, applies commits, and runs the
 * portable SQL in `queries/`. Private, and free to change.
 */
export interface Storage extends Sql {
  /**
   * The conversation row and its live messages as of one moment; undefined if there is no such
   * conversation.
   */
  read(id: string, known: ConversationRecord | undefined): Promise<Reading | undefined>;
  /** Returns false, having written nothing, if the conversation row is no longer `commit.before`. */
  commit(commit: Commit): Promise<boolean>;
  /** Gives back the space of deleted rows, as far as the database can. */
  vacuum(): Promise<void>;
  close(): Promise<void>;
}

/**
 * If the conversation has only grown since the reader's copy (`onlyAddsTo`), `rows` holds just the new
 * rows. Otherwise it holds all.
 */
export interface Reading {
  readonly conversation: ConversationRecord;
  readonly rows: readonly LiveRecord[];
}

// Members tagged as internal are stripped from the published types. Those must not need Drizzle's types,
// which do not compile without `skipLibCheck`.

export interface Sql {
  /** The database's clock, so that machines agree on when a lease ends. */
  now(): number;
  /** @internal */
  readonly dialect: Dialect;
  /** @internal */
  select<T>(query: SQL): Promise<T[]>;
  /**
   * Runs the statements in one transaction, and returns how many rows the last returned. Only a
   * `repeatable` one is run again when the answer to its commit is lost. @internal
   */
  execute(statements: readonly SQL[], options?: { repeatable: boolean }): Promise<number>;
}

/** The expressions that the two databases spell differently. @internal */
export interface Dialect {
  readonly search: SearchIndex;
  /** A time column as milliseconds, and milliseconds as a value for one. */
  millis(column: SQL): SQL;
  time(millis: number): SQL;
  /** A time column as YYYY-MM-DD, in UTC. */
  day(column: SQL): SQL;
  /** Whether a JSON column has each of the top-level fields of `json`. */
  hasFields(column: SQL, json: string): SQL;
  /** Whether a top-level field of a JSON column is missing or null. */
  lacksField(column: SQL, key: string): SQL;
  /** A query that holds its rows against other writers until the transaction ends. */
  locking(query: SQL): SQL;
  /** In a form that an index can serve. */
  startsWith(column: SQL, prefix: string): SQL;
  /** Whether a text column is one of the values. */
  oneOf(column: SQL, values: readonly string[]): SQL;
  /** A table named `given` that has these rows, each as a JSON array in its column `value`. */
  given(rows: readonly (readonly unknown[])[]): SQL;
  /** Runs a query in the host's transaction. Where the driver is synchronous, so is this. */
  runInHostTransaction<T>(transaction: HostTransaction, query: SQL): T[] | Promise<T[]>;
}

/** The full-text index: `tidemark_search`, with a row for each message. @internal */
export interface SearchIndex {
  /** `entries` is the JSON of fewer than 1,000 `{ seq, terms }`, one call to a transaction. */
  add(conversationId: string, entries: string): SQL[];
  remove(where: SQL): SQL[];
  /** The parts of a query over `tidemark_search as s`. `entry` grows with each row that is added. */
  matching(terms: TermQuery): { from: SQL; where: SQL; entry: SQL };
}

/** Terms hold only letters, digits and marks, so quoting them is enough. */
export interface TermQuery {
  readonly all: readonly string[];
  readonly or: string;
}

export interface StorageOptions {
  readonly durability: "full" | "normal";
  readonly schema: "migrate" | "verify";
  readonly waitMs: number;
  /** Replaces the database's clock. */
  readonly clock: (() => number) | undefined;
}

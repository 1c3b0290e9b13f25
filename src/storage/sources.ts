// What `database` may be. The types are structural, so that no driver's own typings need be installed.

/** A better-sqlite3 `Database`. */
export interface SqliteDatabase {
  readonly inTransaction: boolean;
  prepare(source: string): unknown;
  exec(source: string): unknown;
}

/** A pg `Pool`. */
export interface PgPool {
  readonly totalCount: number;
  connect(): Promise<PgPoolClient>;
}

export interface PgPoolClient {
  query(config: { text: string; values?: unknown[] | undefined }): Promise<{ rows: unknown[] }>;
  release(destroy?: boolean): void;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
}

export interface PGlite {
  query(
    text: string,
    values?: unknown[],
    options?: { rowMode?: "array" | "object" },
  ): Promise<{ rows: unknown[] }>;
  transaction<T>(work: (transaction: Pick<PGlite, "query">) => Promise<T>): Promise<T>;
  isInTransaction(): boolean;
}

/** A path, `":memory:"`, a `postgres://` URL, or a connection of the host's. With Drizzle, pass `db.$client`. */
export type DatabaseSource = string | SqliteDatabase | PgPool | PGlite;

/** A pg client, a PGlite transaction, or your own wrapper. It returns the rows, or `{ rows }`. */
export interface Queryable {
  query(text: string, values: never[]): unknown;
}

/** A Drizzle transaction: on PostgreSQL it has `execute`, and on SQLite `all`. */
export type DrizzleTransaction = { execute(query: never): unknown } | { all(query: never): unknown };

/** A transaction that the application has open, on the store's own database. */
export type HostTransaction = SqliteDatabase | DrizzleTransaction | Queryable;

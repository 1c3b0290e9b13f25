import { sql, type SQL } from "drizzle-orm";

/** Joins the conditions that are given. */
export function allOf(...conditions: (SQL | false | undefined)[]): SQL {
  const given = conditions.filter((condition) => condition !== false && condition !== undefined);
  return given.length > 0 ? sql.join(given, sql` and `) : sql`true`;
}

/** PostgreSQL's drivers return 64-bit integers as strings. A double holds any count of ours exactly. */
export function asNumber(expression: SQL): SQL {
  return sql`cast(${expression} as double precision)`;
}

/** A list of constants, for a check constraint. */
export function constants(values: readonly string[]): SQL {
  return sql.raw(values.map((value) => `'${value}'`).join(", "));
}

const frequentQueries = new WeakSet<SQL>();

/** Marks a query that is run several times a second with the same text, so that PostgreSQL keeps its plan. */
export function frequent(query: SQL): SQL {
  frequentQueries.add(query);
  return query;
}

export function isFrequent(query: SQL): boolean {
  return frequentQueries.has(query);
}

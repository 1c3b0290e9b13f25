import { createHash } from "node:crypto";
import { fillPlaceholders, getTableColumns, getTableName, sql, type SQL } from "drizzle-orm";
import { PgDialect, type PgColumn, type PgTable } from "drizzle-orm/pg-core";
import { GROWING, onlyGrew, type Commit, type Write } from "../records.ts";
import { POSTGRES } from "./dialect.ts";
import {
  archive,
  compactions,
  conversations,
  messages,
  settings,
  settingsUses,
  turns,
  usage,
} from "./schema.ts";
import { isFrequent } from "../queries/fragments.ts";

export interface Statement {
  readonly text: string;
  readonly values: unknown[];
  readonly name?: string;
}

/** Rows for one table, with keys named as in the schema. */
interface Insertion {
  readonly table: PgTable;
  readonly records: readonly object[];
}

/** New values for some columns of one of a conversation's rows. */
interface Update {
  readonly table: PgTable;
  readonly conversationId: string;
  readonly id: string;
  readonly changes: object;
}

/** A write that needs nothing from the database, and so can be part of a larger statement. */
export type Change = Insertion | Update;

export const CLOCK = POSTGRES.millis(sql`clock_timestamp()`);

const compiler = new PgDialect();
const compiled = new Map<string, { sql: string; params: unknown[]; name: string }>();

export function compile(query: SQL): Statement {
  const { sql: text, params: values } = compiler.sqlToQuery(query);
  return isFrequent(query) ? { text, values, name: nameOf(text) } : { text, values };
}

/** Compiles a query with placeholders once for each shape. */
export function prepared(shape: string, build: () => SQL, values: Record<string, unknown>): Statement {
  let query = compiled.get(shape);
  if (!query) {
    const built = compiler.sqlToQuery(build());
    query = { ...built, name: nameOf(built.sql) };
    compiled.set(shape, query);
  }
  return { text: query.sql, values: fillPlaceholders(query.params, values), name: query.name };
}

function nameOf(text: string): string {
  return `tidemark_${createHash("sha256").update(text).digest("hex").slice(0, 24)}`;
}

/** Undefined for a write that moves or deletes rows. */
export function changesOf(conversationId: string, write: Write): Change[] | undefined {
  const into = (table: PgTable, records: readonly object[]): Insertion => ({
    table,
    records: records.map((record) => ({ conversationId, ...record })),
  });
  switch (write.kind) {
    case "insert":
      return [into(messages, write.records)];
    case "insertArchived":
      return [into(archive, write.records)];
    case "usage":
      return [into(usage, [write.record])];
    case "settings":
      return [into(settings, [write]), into(settingsUses, [write])];
    case "openCompaction":
      return [into(compactions, [write.record])];
    case "updateCompaction":
      return [{ table: compactions, conversationId, id: write.id, changes: write.changes }];
    case "openTurn":
      return [into(turns, [write.record])];
    case "updateTurn":
      return [{ table: turns, conversationId, id: write.id, changes: write.changes }];
    default:
      return undefined;
  }
}

/**
 * Writes the conversation's row if it is still as it was, and the changes only if so: a whole commit in one
 * round trip. It returns a row with the clock if it wrote, and none if it did not.
 */
export function guardedCommit({ before, conversation }: Commit, changes: readonly Change[]): Statement {
  const values: Record<string, unknown> = { ...conversation, before: before?.version };
  for (const [index, change] of changes.entries()) bind(values, index, change);
  const kind = !before ? "create" : onlyGrew(before, conversation) ? "grow" : "update";
  const build = (): SQL => {
    const guard = before ? updateConversation(kind === "grow") : createConversation();
    const parts = changes.map(
      (change, index) => sql`, ${sql.raw(`w${index}`)} as (${toSql(change, index, true)})`,
    );
    return sql`with guard as (${guard} returning 1)${sql.join(parts)} select ${CLOCK} from guard`;
  };
  return prepared(`${kind} ${changes.map(shapeOf).join()}`, build, values);
}

export function plainChange(change: Change): Statement {
  return prepared(shapeOf(change), () => toSql(change, 0, false), bind({}, 0, change));
}

function toSql(change: Change, index: number, guarded: boolean): SQL {
  return "records" in change ? insert(change, index, guarded) : update(change, index, guarded);
}

function update({ table, changes }: Update, index: number, guarded: boolean): SQL {
  const columns = columnsOf(table).filter(([key]) => key in changes);
  const given = (key: string): SQL => sql`${sql.placeholder(`${index}.${key}`)}`;
  return sql`update ${table} set ${assignments(columns, `${index}.`)}${guarded ? sql` from guard` : undefined}
    where conversation_id = ${given("conversationId")} and id = ${given("id")}`;
}

function createConversation(): SQL {
  const columns = columnsOf(conversations);
  const values = columns.map(([key, column]) => toColumn(column, parameter(key, column)));
  return sql`insert into ${conversations} (${names(columns)}) values (${commas(values)}) on conflict do nothing`;
}

function updateConversation(grows: boolean): SQL {
  const changes = (key: string): boolean =>
    grows ? GROWING.some((each) => each === key) : !["id", "createdAt"].includes(key);
  const columns = columnsOf(conversations).filter(([key]) => changes(key));
  return sql`update ${conversations} set ${assignments(columns)}
    where id = ${sql.placeholder("id")} and versions = ${sql.placeholder("before")}`;
}

/** Many rows go as one array for each column, so their number changes neither the text nor its limits. */
function insert({ table, records }: Insertion, index: number, guarded: boolean): SQL {
  const columns = columnsOf(table);
  const many = records.length > 1;
  const parameters = columns.map(([key, column]) => parameter(`${index}.${key}`, column, many));
  const values = columns.map(([, column], at) =>
    toColumn(column, many ? sql`given.${sql.identifier(column.name)}` : parameters[at]!),
  );
  const sources = [
    ...(guarded ? [sql`guard`] : []),
    ...(many ? [sql`unnest(${commas(parameters)}) as given (${names(columns)})`] : []),
  ];
  const from = sources.length > 0 ? sql` from ${commas(sources)}` : undefined;
  const isShared = table === settings || table === settingsUses;
  return sql`insert into ${table} (${names(columns)}) select ${commas(values)}${from}${isShared ? sql` on conflict do nothing` : undefined}`;
}

function bind(values: Record<string, unknown>, index: number, change: Change): Record<string, unknown> {
  const records =
    "records" in change
      ? change.records
      : [{ ...change.changes, conversationId: change.conversationId, id: change.id }];
  for (const [key] of columnsOf(change.table)) {
    const column = records.map((record) => (record as Record<string, unknown>)[key]);
    values[`${index}.${key}`] = records.length > 1 ? column : column[0];
  }
  return values;
}

function shapeOf(change: Change): string {
  const table = getTableName(change.table);
  if (!("records" in change)) return `${table}(${Object.keys(change.changes).join()})`;
  return change.records.length > 1 ? `${table}[]` : table;
}

type Columns = [key: string, column: PgColumn][];

const columnsByTable = new Map<PgTable, Columns>();

function columnsOf(table: PgTable): Columns {
  let columns = columnsByTable.get(table);
  if (!columns) {
    columnsByTable.set(
      table,
      (columns = Object.entries(getTableColumns(table)).filter(([, column]) => !column.hasDefault)),
    );
  }
  return columns;
}

/** Times travel as milliseconds, so that no driver's idea of a date is involved. */
function parameter(name: string, column: PgColumn, many = false): SQL {
  const type = column.dataType === "date" ? "float8" : column.getSQLType();
  return sql`${sql.placeholder(name)}::${sql.raw(many ? `${type}[]` : type)}`;
}

function toColumn(column: PgColumn, value: SQL): SQL {
  return column.dataType === "date" ? sql`to_timestamp(${value} / 1000)` : value;
}

function assignments(columns: Columns, prefix = ""): SQL {
  return commas(
    columns.map(
      ([key, column]) =>
        sql`${sql.identifier(column.name)} = ${toColumn(column, parameter(prefix + key, column))}`,
    ),
  );
}

function names(columns: Columns): SQL {
  return commas(columns.map(([, column]) => sql`${sql.identifier(column.name)}`));
}

function commas(parts: SQL[]): SQL {
  return sql.join(parts, sql`, `);
}

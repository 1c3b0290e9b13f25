import { sql, type SQL } from "drizzle-orm";
import type { PortableWrite } from "../records.ts";
import type { Dialect } from "../storage.ts";

const COLUMNS = sql.raw(
  "conversation_id, seq, role, content, extra, metadata, marks, reply, key, turn_id, message_id, created_at",
);

/** The writes that work inside the database, in SQL that both dialects share. */
export function portableStatements(dialect: Dialect, id: string, write: PortableWrite): SQL[] {
  const own = sql`conversation_id = ${id}`;
  switch (write.kind) {
    case "archive": {
      const range = sql`${own} and seq between ${write.from} and ${write.through}`;
      return [
        sql`insert into tidemark_archive (${COLUMNS}, reason, compaction_id, left_at_seq)
            select ${COLUMNS}, ${write.reason}, ${write.compactionId}, ${write.atSeq}
            from tidemark_messages where ${range} and seq not in ${[0, ...write.except]}`,
        sql`delete from tidemark_messages where ${range}`,
      ];
    }
    case "restore": {
      const left =
        write.leftAtSeq === null
          ? sql`reason = 'summarized'`
          : sql`reason = 'rewound' and left_at_seq = ${write.leftAtSeq}`;
      const range = sql`${own} and seq between ${write.from} and ${write.through} and ${left}`;
      return [
        sql`insert into tidemark_messages (${COLUMNS}) select ${COLUMNS} from tidemark_archive where ${range}`,
        sql`delete from tidemark_archive where ${range}`,
      ];
    }
    case "discard":
      return [
        sql`update tidemark_archive set reason = 'rewound', compaction_id = null, left_at_seq = ${write.atSeq}
            where ${own} and seq > ${write.after} and reason = 'summarized'`,
      ];
    case "resummarize": {
      const { id: compactionId, watermark, swappedAtSeq } = write.compaction;
      return [
        sql`update tidemark_archive set reason = 'summarized', compaction_id = ${compactionId}, left_at_seq = ${swappedAtSeq}
            where ${own} and seq > ${write.after} and seq <= ${watermark}
              and (reason = 'summarized' or (reason = 'rewound' and left_at_seq = ${write.atSeq}))`,
      ];
    }
    case "index":
      return write.entries.length > 0 ? dialect.search.add(id, JSON.stringify(write.entries)) : [];
    case "collect":
      return [sql`delete from tidemark_batch_items where compaction_id = ${write.compactionId}`];
    case "deleteTurn":
      return [sql`delete from tidemark_turns where ${own} and id = ${write.id}`];
    case "deleteStreamEvents":
      return [sql`delete from tidemark_stream_events where ${own}`];
    case "prune": {
      const range = sql`${own} and seq <= ${write.through}`;
      return [
        ...dialect.search.remove(sql`${own} and seq in (select seq from tidemark_archive where ${range})`),
        // A turn is deleted once the last of its rows is.
        sql`delete from tidemark_turns as t
            where ${own} and id <= (select max(turn_id) from tidemark_archive where ${range})
              and coalesce(last_seq, start_seq) <= ${write.through} and finished_at is not null
              and not exists (select 1 from tidemark_messages
                where ${own} and seq > t.start_seq and seq <= t.last_seq and turn_id = t.id)`,
        sql`delete from tidemark_archive where ${range}`,
      ];
    }
    case "erase":
      return erase(dialect, id);
  }
}

function erase(dialect: Dialect, id: string): SQL[] {
  const own = sql`conversation_id = ${id}`;
  const ownSettings = sql`select hash from tidemark_settings_uses where ${own}`;
  const otherUses = sql`select 1 from tidemark_settings_uses as other where other.hash = s.hash and other.conversation_id <> ${id}`;
  return [
    ...dialect.search.remove(own),
    sql`delete from tidemark_messages where ${own}`,
    sql`delete from tidemark_archive where ${own}`,
    sql`delete from tidemark_compactions where ${own}`,
    // In this order. Whoever is writing stream events has locked their turn, so the first waits for them.
    sql`delete from tidemark_turns where ${own}`,
    sql`delete from tidemark_stream_events where ${own}`,
    // Locked first, or two conversations deleted at once would each leave their settings to the other.
    dialect.locking(sql`select 1 from tidemark_settings where hash in (${ownSettings}) order by hash`),
    sql`delete from tidemark_settings as s where hash in (${ownSettings}) and not exists (${otherUses})`,
    sql`delete from tidemark_settings_uses where ${own}`,
    // Usage rows and open batch items are kept for billing. They lose the conversation's id and keep its
    // account.
    sql`update tidemark_usage set conversation_id = null where ${own}`,
    sql`update tidemark_batch_items set conversation_id = null where ${own}`,
    sql`delete from tidemark_conversations where id = ${id}`,
  ];
}

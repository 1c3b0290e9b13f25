import assert from "node:assert/strict";

const LEVELS = { normal: 1, full: 2 };

/**
 * Sets a peer's durability through `query`, which runs SQL on its own connection and gives the first row.
 * Returns a check to run after the work, as a peer that reconnects would silently lose the setting.
 */
export async function setDurability(query, durability) {
  const read = async (pragma) => (await query(`PRAGMA ${pragma}`))[pragma];
  await query(`PRAGMA synchronous = ${durability}`);
  return async () => {
    assert.equal(await read("journal_mode"), "wal");
    assert.equal(await read("synchronous"), LEVELS[durability]);
  };
}

export const libsqlQuery = (client) => async (sql) => (await client.execute(sql)).rows[0];

const from = (path, name) => async () => (await import(path))[name];

/** Each loads an `open(file, durability)`. They load lazily, so that a worker holds only its own store. */
export const CONTENDERS = {
  tidemark: from("../stores/tidemark.mjs", "openTidemark"),
  floor: from("../stores/sqlite-floor.mjs", "openSqliteFloor"),
  "pi-durable": from("./stores/pi-durable.mjs", "openPiDurable"),
  "pi-durable-observed": from("./stores/pi-durable.mjs", "openObservedPiDurable"),
  mastra: from("./stores/mastra.mjs", "openMastra"),
  voltagent: from("./stores/voltagent.mjs", "openVoltAgent"),
  langgraph: from("./stores/langgraph.mjs", "openLangGraph"),
  "langgraph-delta": from("./stores/langgraph.mjs", "openDeltaLangGraph"),
};

export const isPeer = (name) => name !== "tidemark" && name !== "floor";

export const isCached = (name) => name === "pi-durable-observed";

// An append is updateState() and a load is getState(). A turn is one invoke(): the input is stored, a node
// is handed the history, and the node's canned reply is stored.
import { randomUUID } from "node:crypto";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { END, MessagesDeltaValue, MessagesValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { setDurability } from "./durability.mjs";

const toMessage = ({ role, content }) =>
  new (role === "user" ? HumanMessage : AIMessage)({ id: randomUUID(), content });

/** Its default channel, which stores the whole history with each step. */
export const openLangGraph = (file, durability) => open(file, durability, MessagesValue);

/** Its delta channel replays up to 100 updates for each read, so a history seeded in one is its best case. */
export const openDeltaLangGraph = (file, durability) => open(file, durability, MessagesDeltaValue);

async function open(file, durability, channel) {
  const checkpointer = SqliteSaver.fromConnString(file);
  checkpointer.setup();
  const query = (sql) => checkpointer.db.pragma(sql.replace("PRAGMA ", ""))[0];
  const checkDurability = await setDurability(query, durability);

  let nextReply;
  const graph = new StateGraph(new StateSchema({ messages: channel }))
    .addNode("model", () => ({ messages: [toMessage(nextReply)] }))
    .addEdge(START, "model")
    .addEdge("model", END)
    .compile({ checkpointer });
  const add = (config, messages) => graph.updateState(config, { messages: messages.map(toMessage) }, "model");

  return {
    async create(messages) {
      const config = { configurable: { thread_id: randomUUID() } };
      if (messages.length > 0) await add(config, messages);
      return config;
    },
    append: (config, message) => add(config, [message]),
    load: async (config) => (await graph.getState(config)).values.messages ?? [],
    turn(config, user, reply) {
      nextReply = reply;
      return graph.invoke({ messages: [toMessage(user)] }, config);
    },
    async close() {
      await checkDurability();
      checkpointer.db.close();
    },
  };
}

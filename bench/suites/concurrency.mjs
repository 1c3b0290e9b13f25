// What happens when much goes on at once. Each part is in concurrency/.
import { dialects } from "../harness/databases.mjs";
import { printPeakMemory } from "../harness/report.mjs";
import { manyConversations } from "./concurrency/many-conversations.mjs";
import { manyProcesses } from "./concurrency/many-processes.mjs";
import { memoryInUse } from "./concurrency/memory-in-use.mjs";
import { slowSummaries } from "./concurrency/slow-summaries.mjs";

for (const dialect of dialects) await manyConversations(dialect);
await manyProcesses();
for (const dialect of dialects) await slowSummaries(dialect);
await memoryInUse();
printPeakMemory();

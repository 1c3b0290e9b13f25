// Turns that other processes follow or run. Each part is in turns/.
import { dialects } from "../harness/databases.mjs";
import { manyStreams } from "./turns/many-streams.mjs";
import { oneFollower } from "./turns/one-follower.mjs";
import { queuedTurns } from "./turns/queued-turns.mjs";
import { unfollowedStreams } from "./turns/unfollowed-streams.mjs";

for (const dialect of dialects) await oneFollower(dialect);
await unfollowedStreams(dialects);
for (const dialect of dialects) await queuedTurns(dialect);
for (const dialect of dialects) await manyStreams(dialect);

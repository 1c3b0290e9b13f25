// The `--config` of the commands suite: a client that opens no socket.
import { answeringClient } from "./canned-replies.mjs";

export default { client: answeringClient(), compaction: { auto: false } };

/** What Tidemark refuses to store. */
export const LIMITS = {
  /** Characters in a conversation id or an account. Such an id always fits a PostgreSQL index entry. */
  idLength: 512,
  /** Bytes of JSON in one message. The largest PDF that the API takes is 43 MB in base64. */
  messageBytes: 64 * 1024 * 1024,
  /** Bytes of JSON in the metadata of one conversation or message. */
  metadataBytes: 1024 * 1024,
  /** Turns in one conversation's queue, steering messages included. */
  queuedTurns: 1000,
  /** Bytes of JSON in one call of a tool's `progress`. */
  progressBytes: 64 * 1024,
  /** Levels of objects and arrays in a message, metadata or params. */
  nesting: 256,
} as const;

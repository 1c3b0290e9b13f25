// A turn's id is a version 7 UUID: the time, a counter within that millisecond, and random digits.

const COUNTER_BITS = 12n;

/** Returns a function that makes an id from the time and a random UUID. Those of one millisecond are in order too. */
export function turnIds(): (now: number, random: string) => string {
  let last = { now: 0, count: 0 };
  return (now, random) => {
    last = { now, count: now === last.now ? last.count + 1 : 0 };
    return withOrdinal(random, (BigInt(now) << COUNTER_BITS) + BigInt(last.count));
  };
}

/** `id`, moved on if need be so that it sorts after `previous`. */
export function laterThan(previous: string | undefined, id: string): string {
  if (previous === undefined || id.slice(0, 18) > previous.slice(0, 18)) return id;
  const ordinal = BigInt(`0x${previous.slice(0, 8)}${previous.slice(9, 13)}${previous.slice(15, 18)}`);
  return withOrdinal(id, ordinal + 1n);
}

function withOrdinal(uuid: string, ordinal: bigint): string {
  const digits = ordinal.toString(16).padStart(15, "0");
  return `${digits.slice(0, 8)}-${digits.slice(8, 12)}-7${digits.slice(12)}${uuid.slice(18)}`;
}

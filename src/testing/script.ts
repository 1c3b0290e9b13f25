import type { FakeFailure, FakeHold, FakeReply, FakeRequest, FakeRequestKind } from "./types.ts";

/** The fake's side of a hold. */
export interface Gate {
  midStream: boolean;
  /** Tells the test that the request has arrived, and resolves when the test releases it. */
  pass(request: FakeRequest): Promise<void>;
}

interface PlannedFailure {
  failure: FakeFailure;
  kind: FakeRequestKind | undefined;
  remaining: number;
}

/** The replies, failures and holds that a test has lined up. */
export class Script {
  readonly #replies: Record<FakeRequestKind, FakeReply[]> = { turn: [], summary: [] };
  readonly #gates: Record<FakeRequestKind, Gate[]> = { turn: [], summary: [] };
  readonly #failures = new Set<PlannedFailure>();

  queue(kind: FakeRequestKind, replies: FakeReply[]): void {
    this.#replies[kind].push(...replies);
  }

  fail(failure: FakeFailure, kind: FakeRequestKind | undefined, times: number): () => void {
    const planned = { failure, kind, remaining: times };
    if (times > 0) this.#failures.add(planned);
    return () => void this.#failures.delete(planned);
  }

  hold(kind: FakeRequestKind, midStream: boolean): FakeHold {
    const reached = deferred<FakeRequest>();
    const released = deferred<void>();
    this.#gates[kind].push({
      midStream,
      pass(request) {
        reached.resolve(request);
        return released.promise;
      },
    });
    return { reached: reached.promise, release: () => released.resolve() };
  }

  takeGate(kind: FakeRequestKind): Gate | undefined {
    return this.#gates[kind].shift();
  }

  /** The next failure that applies to a request of this kind, or else the next reply. */
  takeAnswer(kind: FakeRequestKind): FakeReply | FakeFailure | undefined {
    for (const planned of this.#failures) {
      if (planned.kind && planned.kind !== kind) continue;
      planned.remaining -= 1;
      if (planned.remaining <= 0) this.#failures.delete(planned);
      return planned.failure;
    }
    return this.#replies[kind].shift();
  }
}

/** Tells a scripted failure from a scripted reply. */
export function isFailure(answer: FakeReply | FakeFailure | undefined): answer is FakeFailure {
  return typeof answer === "object" && "status" in answer;
}

function deferred<Value>(): { promise: Promise<Value>; resolve: (value: Value) => void } {
  let resolve!: (value: Value) => void;
  const promise = new Promise<Value>((settle) => (resolve = settle));
  return { promise, resolve };
}

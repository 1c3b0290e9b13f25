import type { NewRow } from "../conversation/rules/draft.ts";
import type { Key } from "../conversation/rules/keys.ts";
import type { Entry } from "../follow/rules/position.ts";
import type { Decision } from "./rules/decisions.ts";
import type { TurnCode } from "./rules/turn-options.ts";

/** What a call does about a turn that is already running. */
export type WhenBusy = "wait" | "steer" | "interrupt" | "reject";

/** One call of `send` or `stream`, with its arguments checked, or one job of a worker. */
export interface TurnCall extends TurnCode {
  readonly id: string;
  /** The queued or interrupted turn to run. The call then brings only the code to run it with. */
  readonly turnId?: string | undefined;
  readonly input?: NewRow | undefined;
  readonly precededBy?: readonly NewRow[] | undefined;
  readonly key?: Key | undefined;
  readonly replaceFrom?: number | undefined;
  readonly expectSeq?: number | undefined;
  readonly decisions: ReadonlyMap<string, Decision>;
  readonly whenBusy: WhenBusy;
  readonly signal?: AbortSignal | undefined;
  readonly observer?: TurnObserver | undefined;
}

export interface TurnStart {
  /** The seq of the turn's input; null if it has none, or if tools must finish before it joins the history. */
  seq: number | null;
}

/** How a stream hears of its own turn. */
export interface TurnObserver {
  onStart(started: TurnStart): void;
  onEntry(entry: Entry): void;
}

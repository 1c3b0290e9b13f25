import type { Refusal } from "../anthropic/rules/faults.ts";
import { NO_TOKENS, type TokenCounts } from "../billing/rules/tokens.ts";
import { SUMMARY_SEQ, summaryId } from "../history/row.ts";
import { estimate } from "../history/size.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { eliminate } from "./eliminate.ts";
import { OutOfRequests, Prober, unlessOutOfRequests, type ProberOptions } from "./prober.ts";
import {
  citationRepairs,
  containerRepairs,
  hintedRepairs,
  thinkingRepairs,
  withholding,
  withoutOldAttachments,
} from "./rules/guesses.ts";
import { blamesCut, blamesMaxTokens, blamesSummary, overflowHint } from "./rules/hints.ts";
import {
  forgetTooMuch,
  isCredibleOverflow,
  learnLimit,
  learnTooMuch,
  oversizedSeq,
  shortening,
} from "./rules/overflow.ts";
import { partsBesideQuestion, type Part } from "./rules/parts.ts";
import { noteRefusedQuestion, storedQuestionSeqs } from "./rules/question.ts";
import { losesAttachment, type Repair } from "./rules/repairs.ts";
import { Search } from "./search.ts";
import { textRepairs } from "./summary-substitutes.ts";
import { Trials, type RefusedRequest } from "./trials.ts";
import { Draft } from "../conversation/rules/draft.ts";

// Start here. `refused-turn.ts` and `refused-summary.ts` ask a diagnosis, and act on its verdict. It tries what the
// refusal hints at, rules out the params, and then has `search.ts` find the exchange and `narrow.ts` the part.

/**
 * - `repaired`: what is sent has changed, and the request is worth building again.
 * - `too_much`: no one part is at fault, and the history must get shorter.
 * - `not_history`: the params or the question are refused by themselves.
 * - `unexplained`: the refusal did not repeat, or nothing that we can leave out cures it.
 */
export type Verdict = "repaired" | "too_much" | "not_history" | "unexplained";

/** How many things the API may point at in a row before we stop following it. */
const MAX_HINTS = 20;

/**
 * Finds out by experiment why the API refuses a request, for turns, summaries and `recover()` alike. One
 * diagnosis serves all the refusals of one request, as a history can have more than one fault.
 */
export class Diagnosis {
  readonly #runtime: Runtime;
  readonly #prober: Prober;
  readonly #search: Search;
  #paramsAreGood = false;

  constructor(runtime: Runtime, options: ProberOptions) {
    this.#runtime = runtime;
    this.#prober = new Prober(runtime, options);
    this.#search = new Search(runtime.committer.db);
  }

  /** What its probes have cost since this was last called. */
  takeUsage(): TokenCounts {
    const { usage } = this.#prober;
    this.#prober.usage = NO_TOKENS;
    return usage;
  }

  async examine(id: string, refused: RefusedRequest, refusal: Refusal): Promise<Verdict> {
    const trials = await this.#trialsOf(id, refused);
    if (!trials) return "repaired";
    try {
      return await this.#examine(trials, refused, refusal);
    } catch (error) {
      if (!(error instanceof OutOfRequests)) throw error;
    }
    const lastResort = this.#paramsAreGood
      ? withoutOldAttachments(trials.draft, refusal, this.#search.settled)
      : [];
    return (await firstAccepted(trials, lastResort, true).catch(unlessOutOfRequests))
      ? "repaired"
      : "unexplained";
  }

  /** Shortens a message that can never fit, unless it is the question. Returns whether to try again. */
  async shorten(id: string, refused: RefusedRequest, refusal: Refusal, seq: number): Promise<boolean> {
    const trials = await this.#trialsOf(id, refused);
    return !trials || shorten(trials, refusal, seq).catch(unlessOutOfRequests);
  }

  /** For when no part is refused by itself, and no summary can help. Returns whether to try again. */
  async eliminate(id: string, refused: RefusedRequest, refusal: Refusal): Promise<boolean> {
    const trials = await this.#trialsOf(id, refused);
    return !trials || eliminateFromWhole(trials, refusal).catch(unlessOutOfRequests);
  }

  /** Undefined if the history is no longer the one that was refused: it has been swapped, or its sender has lost its lease. */
  async #trialsOf(id: string, refused: RefusedRequest): Promise<Trials | undefined> {
    const { committer } = this.#runtime;
    const snapshot = await committer.read(id);
    return summaryId(snapshot.rows) === refused.summaryId &&
      refused.mayWrite(new Draft(snapshot, committer.db.now()))
      ? new Trials(committer, this.#prober, snapshot, refused)
      : undefined;
  }

  async #examine(trials: Trials, { stage, isAwaited }: RefusedRequest, refusal: Refusal): Promise<Verdict> {
    const { draft, sent } = trials;
    if (stage && blamesCut(refusal)) return "too_much";
    if (isCredibleOverflow(draft, sent.request, refusal)) {
      await trials.commit((current) => learnLimit(current, sent.request, refusal));
      const seq = oversizedSeq(draft, sent, refusal);
      return seq !== undefined && (await shorten(trials, refusal, seq)) ? "repaired" : "too_much";
    }

    // The refused request counts toward the limit too.
    this.#prober.count();
    const [hinted, ...otherHinted] = hintedRepairs(draft, refusal, sent.seqs());
    const followed = await this.#followHints(trials, refusal, hinted);
    if (followed) return followed;
    if (!this.#paramsAreGood && (await isRefusedWithoutHistory(trials, refusal, stage))) return "not_history";
    this.#paramsAreGood = true;

    const soundsLikeOverflow = overflowHint(refusal) !== undefined;
    // A summary in stages covers the same rows in the end, so trying a shorter one loses nothing.
    if (soundsLikeOverflow && stage?.canShorten) return "too_much";
    if (await firstAccepted(trials, otherHinted)) return "repaired";
    if (blamesSummary(refusal) && sent.seqs()[0] === SUMMARY_SEQ) {
      return (await this.#search.replaceSummary(trials, refusal)) ? "repaired" : "unexplained";
    }
    if (
      this.#search.settled.size === 0 &&
      !(await this.#repeats(trials, Boolean(isAwaited) && !soundsLikeOverflow))
    ) {
      return soundsLikeOverflow ? "too_much" : "unexplained";
    }

    const found = await this.#search.run(trials, refusal);
    if (typeof found === "string") return found;
    // Every exchange is accepted alone. That leaves what can be tested only in the whole history, or their sum.
    const needingWhole = found.smallestRefused
      ? []
      : [...thinkingRepairs(draft), ...containerRepairs(draft, refusal), ...citationRepairs(draft, refusal)];
    if (await firstAccepted(trials, needingWhole)) return "repaired";
    const size = found.smallestRefused ?? estimate(sent.request.messages);
    await trials.commit((current) => learnTooMuch(current, sent.request, refusal, size));
    return "too_much";
  }

  /** Whether a probe is refused as the request was. If not, probes can find nothing. */
  async #repeats(trials: Trials, mayProbeAsSummary: boolean): Promise<boolean> {
    if (await trials.refusalOfWhole([])) return true;
    // Only a summary that fails a second time is worth a second paid probe.
    if (!mayProbeAsSummary || trials.draft.state.backoff?.cause !== "error") return false;
    this.#prober.compaction = trials.sent.request.compaction;
    return !(await trials.areParamsRefused(false)) && (await trials.refusalOfWhole([])) !== undefined;
  }

  /** The API often names one fault at a time, so each new refusal may add to the repair. */
  async #followHints(
    trials: Trials,
    first: Refusal,
    hinted: Repair | undefined,
  ): Promise<Verdict | undefined> {
    const repairs: Repair[] = [];
    let refusal = first;
    for (let repair = hinted; repair;) {
      repairs.push(repair);
      const next = await trials.refusalOfWhole(repairs);
      if (!next) {
        const isDoubtful = repairs.length === 1 && !first.code && losesAttachment(repair);
        if (isDoubtful && !(await trials.refusalOfWhole([]))) {
          return "unexplained";
        }
        return trials.store(repairs).then(() => "repaired");
      }
      if (next.message === refusal.message && String(next.paths) === String(refusal.paths)) return undefined;
      refusal = next;
      const { draft, sent } = trials.with(repairs);
      if (repairs.length === MAX_HINTS) {
        for (const guess of withoutOldAttachments(draft, refusal, this.#search.settled)) {
          if (await trials.storeIfAccepted([...repairs, guess])) return "repaired";
        }
        return undefined;
      }
      [repair] = hintedRepairs(draft, refusal, sent.seqs());
    }
    return undefined;
  }
}

async function isRefusedWithoutHistory(
  trials: Trials,
  refusal: Refusal,
  stage: RefusedRequest["stage"],
): Promise<boolean> {
  // With its own `max_tokens` the model could act on the question, so that is tested with none.
  if (blamesMaxTokens(refusal) && !stage && (await trials.areParamsRefused(true))) return true;
  if (!(await trials.isQuestionRefused())) return false;
  if (!stage && storedQuestionSeqs(trials.draft).length > 0 && !(await trials.areParamsRefused(false))) {
    await trials.commit(noteRefusedQuestion);
  }
  return true;
}

async function firstAccepted(
  trials: Trials,
  repairs: readonly Repair[],
  isLastResort = false,
): Promise<boolean> {
  for (const repair of repairs) if (await trials.storeIfAccepted([repair], isLastResort)) return true;
  return false;
}

async function shorten(trials: Trials, refusal: Refusal, seq: number): Promise<boolean> {
  const item = shortening(trials.draft, trials.sent.request, refusal, seq);
  const exchange = trials.exchanges.find((rows) => rows.some((row) => row.seq === seq));
  if (!item || !exchange || (await trials.refusalOfSome([exchange], [item]))) return false;
  await trials.store([{ kind: "withhold", items: [item] }]);
  return true;
}

async function eliminateFromWhole(trials: Trials, refusal: Refusal): Promise<boolean> {
  const { draft, sent, exchanges } = trials;
  const isRefusedWithout = async (some: readonly Part[]): Promise<boolean> =>
    Boolean(await trials.refusalOfWhole([withholding(draft, some, refusal)]));
  const parts = partsBesideQuestion(draft, exchanges.flat());
  if (parts.length === 0 || (await isRefusedWithout(parts))) {
    return (
      sent.seqs()[0] === SUMMARY_SEQ && firstAccepted(trials, textRepairs(draft, refusal, sent.request.model))
    );
  }
  await trials.store([withholding(draft, await eliminate(parts, isRefusedWithout), refusal)]);
  await trials.commit(forgetTooMuch);
  return true;
}

import {
  metrics,
  SpanStatusCode,
  trace,
  type Attributes,
  type Counter,
  type Histogram,
  type Meter,
} from "@opentelemetry/api";
import { TidemarkError } from "../errors.ts";
import type { UsageRecord } from "../storage/records.ts";

// Spans and metrics hold ids, counts and codes. Never a message, not even an error's: the API's may quote text.

export type Operation = "turn" | "compaction" | "sweep";

const SCOPE = "tidemark";
const TOKEN_TYPES = {
  input: "inputTokens",
  output: "outputTokens",
  cache_read: "cacheReadTokens",
  cache_write: "cacheWriteTokens",
} as const;
const SECONDS_BUCKETS = [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];

const instruments = new WeakMap<Meter, { duration: Histogram; tokens: Counter }>();

/** Runs work in a span, and records how long it took under the `outcome` that `describe` gives it. */
export function traced<T>(
  operation: Operation,
  attributes: Attributes,
  work: () => Promise<T>,
  describe: (result: T) => Attributes & { "tidemark.outcome": string },
): Promise<T> {
  return trace.getTracer(SCOPE).startActiveSpan(`tidemark.${operation}`, { attributes }, async (span) => {
    const start = performance.now();
    let outcome = "error";
    try {
      const result = await work();
      const described = describe(result);
      outcome = described["tidemark.outcome"];
      span.setAttributes(described);
      if (outcome === "failed") span.setStatus({ code: SpanStatusCode.ERROR });
      return result;
    } catch (error) {
      span.setAttribute(
        "error.type",
        error instanceof TidemarkError ? error.code : error instanceof Error ? error.name : "unknown",
      );
      span.setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
      currentInstruments().duration.record((performance.now() - start) / 1000, {
        "tidemark.operation": operation,
        "tidemark.outcome": outcome,
      });
    }
  });
}

export function countTokens(usage: UsageRecord): void {
  const { tokens } = currentInstruments();
  for (const [type, field] of Object.entries(TOKEN_TYPES)) {
    tokens.add(usage[field], {
      "tidemark.kind": usage.kind,
      "gen_ai.response.model": usage.model,
      "gen_ai.token.type": type,
    });
  }
}

/** Looked up each time, because the host may register its provider after it has opened the store. */
function currentInstruments(): { duration: Histogram; tokens: Counter } {
  const meter = metrics.getMeter(SCOPE);
  let found = instruments.get(meter);
  if (!found) {
    found = {
      duration: meter.createHistogram("tidemark.duration", {
        unit: "s",
        advice: { explicitBucketBoundaries: SECONDS_BUCKETS },
      }),
      tokens: meter.createCounter("tidemark.tokens", { unit: "{token}" }),
    };
    instruments.set(meter, found);
  }
  return found;
}

import { TidemarkError } from "../../errors.ts";
import { codeOf } from "../driver-code.ts";

const SQLSTATE = /^\d[\dA-Z]{4}$|^(?:P0|XX|F0|HV)[\dA-Z]{3}$/;
/** Connection failures, a server that is stopping or starting, and too many clients. */
const SERVER_AWAY = /^(?:08|57P0|53300)/;
/** A serialization failure, a deadlock, and the race over a settings row. Each has been rolled back. */
const LOST_RACE = ["40001", "40P01", "23503"];
/** The server quotes the offending value in these classes. */
const QUOTES_DATA = /^(?:22|P0)/;

/** The driver's and the socket's own errors carry no SQLSTATE, and leave open what the server did. */
export function isConnectionFailure(error: unknown): boolean {
  if (error instanceof TidemarkError || error instanceof TypeError) return false;
  const code = codeOf(error);
  return !SQLSTATE.test(code) || SERVER_AWAY.test(code);
}

/** The statement exists already, or does not exist: we have been handed another session. */
export function isNameRefused(error: unknown): boolean {
  return ["42P05", "26000"].includes(codeOf(error));
}

export function isLostRace(error: unknown): boolean {
  return LOST_RACE.includes(codeOf(error));
}

/** The driver's error is not kept as the cause: its `detail` holds whole rows, and others the password. */
export function explainPostgresError(error: unknown): TidemarkError {
  if (error instanceof TidemarkError) return error;
  const driverCode = codeOf(error);
  const details = { driverCode };
  const reason = QUOTES_DATA.test(driverCode)
    ? `SQLSTATE ${driverCode}`
    : (error as Error).message || driverCode;

  if (driverCode === "53100") {
    return new TidemarkError(
      "disk_full",
      "The PostgreSQL server's disk is full. Free some space, then try again.",
      { details },
    );
  }
  if (driverCode === "42501") {
    const remedy =
      'Grant it, or run `tidemark schema` as a role that may create tables and open with `schema: "verify"`';
    return new TidemarkError("database_unavailable", `PostgreSQL refused: ${reason}. ${remedy}.`, {
      details,
    });
  }
  if (isConnectionFailure(error) || /^(?:28|3D|25006)/.test(driverCode)) {
    const remedy = "Check the server, the address and the credentials";
    return new TidemarkError("database_unavailable", `PostgreSQL is not available: ${reason}. ${remedy}.`, {
      details,
    });
  }
  return new TidemarkError("database_error", `PostgreSQL failed: ${reason}.`, { details });
}

export function commitUnknown(): TidemarkError {
  return new TidemarkError(
    "commit_unknown",
    "The connection to PostgreSQL was lost during a commit, and whether it took effect could not be learned. " +
      "Retry with the same `key`, or read the conversation first.",
  );
}

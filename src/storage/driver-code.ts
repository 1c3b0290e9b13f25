/** A driver's own code for an error, such as a SQLSTATE; empty if it has none. */
export function codeOf(error: unknown): string {
  return String((error as { code?: string } | undefined)?.code ?? "");
}

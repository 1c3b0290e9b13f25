import { BASE } from "./base.ts";
import { DATA } from "./data.ts";
import { LAYOUT } from "./layout.ts";
import { MESSAGES } from "./messages.ts";

/** Kept in modules, so that a bundled build has no file to find at run time. */
export const STYLESHEET: string = [BASE, LAYOUT, DATA, MESSAGES].join("\n");

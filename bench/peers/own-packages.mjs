// The files shared with the main benchmark would find the root's better-sqlite3, which may have been
// compiled for another Node. Importing this first gives them the copies that are installed here.
import { registerHooks } from "node:module";

const OWN_PACKAGES = ["tidemark", "better-sqlite3"];

registerHooks({
  resolve: (specifier, context, next) =>
    next(specifier, OWN_PACKAGES.includes(specifier) ? { ...context, parentURL: import.meta.url } : context),
});

import { TidemarkError, type ErrorCode } from "../../index.ts";
import { linkTo } from "../links.ts";
import { html, type Html } from "../parts/html.ts";
import { layout } from "../parts/layout.ts";

const TITLES = {
  400: "That request cannot be answered",
  404: "Not found",
  500: "The page could not be read",
};
type ProblemStatus = keyof typeof TITLES;

const STATUSES: Partial<Record<ErrorCode, ProblemStatus>> = {
  invalid_option: 400,
  limit_exceeded: 400,
  not_found: 404,
};

export function statusOf(error: Error): ProblemStatus {
  return (error instanceof TidemarkError && STATUSES[error.code]) || 500;
}

export function problemPage(error: Error): Html {
  const title = TITLES[statusOf(error)];
  return layout(
    title,
    null,
    html`<div class="empty">
      <h1>${title}</h1>
      <p>${error.message}</p>
      <p><a href="${linkTo("")}">All conversations</a></p>
    </div>`,
  );
}

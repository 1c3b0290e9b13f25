import { onTestFinished } from "vitest";
import { startInspector } from "../../src/inspector/index.ts";
import { setup } from "../support/setup.ts";

export type Params = Record<string, string | number>;

/** A rig with an inspector on its store, for one test. */
export async function inspect(options?: Parameters<typeof setup>[0]) {
  const rig = await setup(options);
  const inspector = await startInspector(rig.store, { port: 0 });
  onTestFinished(() => inspector.close());

  function urlOf(page: string, params: Params = {}) {
    const url = new URL(page, inspector.url);
    for (const [name, value] of Object.entries(params)) url.searchParams.set(name, String(value));
    return url.href;
  }

  /** A page's markup, with each run of white space as one space. It throws unless the page is there. */
  async function read(page: string, params?: Params) {
    const response = await fetch(urlOf(page, params));
    const markup = (await response.text()).replace(/\s+/g, " ");
    if (!response.ok) throw new Error(`${response.status} for ${page}: ${markup}`);
    return markup;
  }

  return { ...rig, inspector, urlOf, read };
}

/** The seqs of the rows on a page, in order. */
export const seqsIn = (markup: string) =>
  [...markup.matchAll(/id="seq-(\d+)"/g)].map(([, seq]) => Number(seq));

/** Where the link with this text leads, if the page has one. */
export function linkIn(markup: string, text: string) {
  const links = [...markup.matchAll(/<a href="([^"]*)"[^>]*>([^<]*)</g)];
  return links.find(([, , label]) => label!.trim() === text)?.[1]!.replaceAll("&amp;", "&");
}

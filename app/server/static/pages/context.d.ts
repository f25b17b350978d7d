import type { ServerInfo } from "#server";

/** What `main.js` hands to each page. */
export type PageContext = {
  main: HTMLElement;
  server: ServerInfo;
  query: URLSearchParams;
  /** Aborts when the page is left. */
  signal: AbortSignal;
  go: (url: string) => void;
  /** Replaces the page with the error. */
  fail: (error: unknown) => void;
};

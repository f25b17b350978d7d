// Follows a session's events while the page is in sight. A browser has few connections to spare.

import { sessionApi } from "../../shared/api.js";

/** @import { LogEvent } from "#server" */
/** @import { View } from "./view.js" */

/**
 * @param {View} view
 * @param {(event: LogEvent) => void} onEvent
 */
export function follow(view, onEvent) {
  let after = view.head;
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;

  function close() {
    clearTimeout(timer);
    source?.close();
  }

  function open() {
    close();
    if (document.hidden || view.signal.aborted) return;
    source = new EventSource(sessionApi(view.name, "/events", { after }));
    source.onmessage = ({ data }) => {
      /** @type {LogEvent} */
      const event = JSON.parse(data);
      after = event.seq;
      onEvent(event);
    };
    // The browser gives up after a 503. Asking for the session waits that out, and shows it.
    source.onerror = () => {
      close();
      timer = setTimeout(() => view.ask("").then(open, close), 1000);
    };
  }

  document.addEventListener("visibilitychange", open, { signal: view.signal });
  view.signal.addEventListener("abort", close);
  open();
}

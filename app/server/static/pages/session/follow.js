// Follows a session's events while the page is in sight. A browser has few connections to spare.

import { sessionApi } from "../../shared/api.js";

export function follow(view, onEvent) {
  let after = view.head;
  let source, timer;

  function close() {
    clearTimeout(timer);
    source?.close();
  }

  function open() {
    close();
    if (document.hidden || view.signal.aborted) return;
    source = new EventSource(sessionApi(view.name, "/events", { after }));
    source.onmessage = ({ data }) => {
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

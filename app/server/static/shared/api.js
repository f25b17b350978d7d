// Talks to the server. Addresses of the API and of the viewer's own pages are made here.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** The server or its database is away, so asking again may help. */
  get passing() {
    return this.status === 0 || this.status === 503;
  }
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const sessionLink = (name, seq, tab) =>
  address(`/sessions/${encodeURIComponent(name)}${seq ? `/${seq}` : ""}`, { tab });
export const sessionApi = (name, rest = "", query) =>
  address(`/api/sessions/${encodeURIComponent(name)}${rest}`, query);

async function ask(url, options) {
  let response, value;
  try {
    response = await fetch(url, options);
    value = await response.json();
  } catch (error) {
    if (error.name === "AbortError") throw error;
  }
  const error =
    value === undefined
      ? new ApiError(0, "the server does not answer")
      : !response.ok && new ApiError(response.status, value.error);
  dispatchEvent(new CustomEvent("answered", { detail: error }));
  if (error) throw error;
  return value;
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Waits out a restart of the server or its database. */
export async function get(url, signal) {
  for (;;) {
    try {
      return await ask(url, { signal });
    } catch (error) {
      if (!error.passing) throw error;
      await pause(1000);
    }
  }
}

export const post = (url, body = {}) =>
  ask(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

/**
 * Runs `work` one at a time; calls that come meanwhile become one more run.
 * After each it rests for `rest` times as long as it took, so a costly question is asked less often.
 */
export function coalesced(work, onError, rest = 0) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      const start = performance.now();
      try {
        await work();
      } catch (error) {
        if (error.name !== "AbortError") onError(error);
      }
      if (rest) await pause(rest * (performance.now() - start));
    }
    running = false;
  };
}

/** Calls `work` every few seconds while the page is in sight. */
export function poll(work, signal) {
  const timer = setInterval(() => document.hidden || work(), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}

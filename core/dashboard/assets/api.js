// The gateway's admin routes. URLs are relative, so a reverse proxy may add a prefix.

import { adminKey } from "./storage.js";

const TIMEOUT_MS = 20_000;

/** An answer other than 2xx, or none at all, in which case `status` is 0. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {any} [body]
   */
  constructor(status, body) {
    super(body?.error?.message ?? body?.error ?? `HTTP ${status}`);
    this.status = status;
    this.body = body;
    /** @type {RowRefusal[]} */
    this.rows = body?.errors ?? [];
  }

  get needsKey() {
    return this.status === 401 || this.status === 403;
  }
}

/** @type {() => Promise<Overview>} */
export const getOverview = () => request(`overview?${new URLSearchParams({ root: new URL(".", location.href).href })}`);

/** @type {() => Promise<Settings>} */
export const getSettings = () => request("settings");

/** @type {(query: RunFilter & { limit: string }) => Promise<{ runs: RunSummary[], total: number }>} */
export const getRuns = (query) => request(`runs?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`);

/** @type {(turn: string) => Promise<object>} */
export const getRecording = (turn) => request(`recording/${encodeURIComponent(turn)}`);

/** @type {(change: MapChange) => Promise<Settings>} */
export const setModelMap = (change) => request("setModelMap", change);

/** @type {(run: RunName, after?: number) => Promise<RunProgress>} */
export function getRun({ id, owner }, after) {
  const query = new URLSearchParams(after === undefined ? { owner } : { owner, after: String(after) });
  return request(`run-progress/${encodeURIComponent(id)}?${query}`);
}

/**
 * @param {string} route
 * @param {object} [payload]
 */
async function request(route, payload) {
  const response = await fetch(`api/${route}`, {
    ...(payload && { method: "POST", body: JSON.stringify(payload) }),
    headers: headers(),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (!response?.ok || !body) throw new ApiError(response?.status ?? 0, body);
  return body;
}

function headers() {
  const key = adminKey.get();
  try {
    return new Headers({ "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) });
  } catch {
    // Text that no header can carry, such as a key typed in the wrong layout, is a wrong key.
    throw new ApiError(401);
  }
}

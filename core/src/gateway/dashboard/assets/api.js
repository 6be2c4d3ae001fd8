// The gateway's admin routes. URLs are relative, so a reverse proxy may add a prefix.

import { adminKey } from "./storage.js";

const TIMEOUT_MS = 20_000;

/** An answer other than 2xx, or none at all, in which case `status` is 0. */
export class ApiError extends Error {
  constructor(status, body) {
    super(body?.error?.message ?? body?.error ?? `HTTP ${status}`);
    this.status = status;
    this.rows = body?.errors ?? [];
  }

  get needsKey() {
    return this.status === 401 || this.status === 403;
  }
}

export const getOverview = () => request("overview");
export const getSettings = () => request("settings");
export const getRuns = () => request("runs");
export const setModelMap = (change) => request("setModelMap", change);

export function getRun({ id, owner }, after) {
  const query = new URLSearchParams(after === undefined ? { owner } : { owner, after });
  return request(`run-progress/${encodeURIComponent(id)}?${query}`);
}

async function request(route, payload) {
  const options = { headers: headers(), cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) };
  if (payload) {
    options.headers.set("content-type", "application/json");
    Object.assign(options, { method: "POST", body: JSON.stringify(payload) });
  }
  const response = await fetch(`api/${route}`, options).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (!response?.ok || !body) throw new ApiError(response?.status ?? 0, body);
  return body;
}

function headers() {
  try {
    return new Headers(adminKey.get() ? { authorization: `Bearer ${adminKey.get()}` } : {});
  } catch {
    // Text that no header can carry, such as a key typed in the wrong layout, is a wrong key.
    throw new ApiError(401);
  }
}

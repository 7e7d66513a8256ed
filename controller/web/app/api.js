// Requests to the server.

import { signedIn } from "./sign-in.js";
import { currentToken, dropToken } from "./token.js";

/** @import { Namespace } from "./types.js" */

const BUSY_TRIES = 4;
const BUSY_WAIT = 1000;
const PROXY_REFUSED = "Your session with the proxy has ended, or Kubernetes does not accept its token. Reload the page to sign in again.";

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {number} milliseconds @param {AbortSignal} [signal] */
export function sleep(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = () => reject(signal?.reason);
    signal?.addEventListener("abort", stop, { once: true });
    setTimeout(() => resolve(signal?.removeEventListener("abort", stop)), milliseconds);
  });
}

/**
 * It waits while the reader signs in, and tries again while the server is busy.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function api(path, signal, body) {
  let isBehindProxy = document.documentElement.dataset.access === "proxy";
  for (let busy = 0; ; ) {
    const token = isBehindProxy ? "" : currentToken();
    const response = await send(`/api/v1${path}`, token, signal, body);
    if (response.ok) {
      // A proxy may forward its token only to the API.
      if (!token) document.documentElement.dataset.access = "proxy";
      return response.json();
    }
    isBehindProxy ||= response.type === "opaqueredirect";
    if (response.status === 429 && ++busy < BUSY_TRIES) {
      await sleep(BUSY_WAIT * busy, signal);
    } else if (response.status !== 401 && response.type !== "opaqueredirect") {
      throw new ApiError(response.status, await messageOf(response));
    } else if (isBehindProxy) {
      throw new ApiError(401, PROXY_REFUSED);
    } else {
      if (token) dropToken(token);
      await signedIn(token && (await messageOf(response)));
    }
  }
}

/** @param {string} url @param {string} token @param {AbortSignal} [signal] @param {object} [body] */
async function send(url, token, signal, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (token) headers.set("Authorization", `Bearer ${token}`);
  try {
    return await fetch(url, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal, redirect: "manual" });
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, "The server cannot be reached.");
  }
}

/** @param {Response} response */
async function messageOf(response) {
  const { message } = await response.json().catch(() => ({}));
  if (typeof message !== "string") return `The server answered with the status ${response.status}.`;
  return message.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}

/** @type {Promise<Namespace[]> | null} */
let known = null;

/**
 * Those whose runs the reader may list.
 * @returns {Promise<Namespace[]>}
 */
export function namespaces() {
  return (known ??= api("/namespaces").then((answer) => answer.namespaces, () => {
    known = null; // The view's own request says what is wrong.
    return [];
  }));
}

export const forgetNamespaces = () => (known = null);

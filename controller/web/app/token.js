// The reader's token. It is kept for this tab, and given to the app's other tabs, so that a link which opens in a new
// one needs no second paste. It outlasts the tabs only if the reader asks for that.

export const REMEMBERED_HOURS = 12;
const KEY = "tiphys-token";

const tabs = new BroadcastChannel(KEY); // Only pages of this origin hear it.
export const tokenEvents = new EventTarget(); // `token` when there is a new one, and `signout`.
/** @type {Set<string>} */
const refused = new Set();
let token = "";

/**
 * A browser may forbid storage. The token then lasts as long as the page.
 * @template T
 * @param {() => T} act
 */
export function withStorage(act) {
  try {
    return act();
  } catch {
    return null;
  }
}

function remembered() {
  const saved = withStorage(() => JSON.parse(localStorage.getItem(KEY) ?? "null"));
  if (saved?.until > Date.now()) return String(saved.token);
  withStorage(() => localStorage.removeItem(KEY));
  return "";
}

/** @param {string} value */
function keep(value) {
  token = value;
  withStorage(() => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)));
  if (value) tokenEvents.dispatchEvent(new Event("token"));
}

export const currentToken = () => token;

/** @param {string} value @param {boolean} remember */
export function setToken(value, remember = false) {
  if (remember) withStorage(() => localStorage.setItem(KEY, JSON.stringify({ token: value, until: Date.now() + REMEMBERED_HOURS * 3_600_000 })));
  refused.delete(value);
  keep(value);
  tabs.postMessage({ token: value });
}

/** @param {string} value One that the server does not accept. */
export function dropToken(value) {
  refused.add(value);
  if (remembered() === value) withStorage(() => localStorage.removeItem(KEY));
  if (token === value) keep(remembered());
}

export const askOtherTabs = () => tabs.postMessage({ wanted: true });

export function signOut() {
  withStorage(() => localStorage.removeItem(KEY));
  tabs.postMessage({ signOut: true });
  endSession();
}

function endSession() {
  keep("");
  tokenEvents.dispatchEvent(new Event("signout"));
}

/** `tiphys ui` puts its key after the `#`, which a browser sends nowhere. It must not stay in the address. */
export function takeKeyFromAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key === null) return;
  history.replaceState(history.state, "", location.pathname + location.search);
  // Elsewhere, a link could put the reader under someone else's token.
  if (key && document.documentElement.dataset.access === "key") setToken(key);
}

export function loadToken() {
  token = withStorage(() => sessionStorage.getItem(KEY)) || remembered();
  takeKeyFromAddress();
  tabs.onmessage = ({ data }) => {
    if (data.signOut) endSession();
    else if (data.wanted && token) tabs.postMessage({ token });
    else if (data.token && !token && !refused.has(data.token)) keep(data.token);
  };
}

// Calls the API on the node that last answered, and on each of the others if that fails.
import { session, signOut } from "./session.js";

const readLimit = 5000;
const changeLimit = 15000;
const home = new URL(".", location.href).href.replace(/\/$/, "");

let nodes = [home];
let working = home;

/** An error that a node answered with or, with a status of 0, the lack of any answer. */
export class Failure extends Error {
  /** @param {number} status @param {string} message @param {number} [line] The line of a posted spec that is at fault. */
  constructor(status, message, line) {
    super(message);
    this.status = status;
    this.line = line;
  }
}

/** Spells a URL as the cluster does. @param {string} url */
const advertised = (url) => url.replace("//localhost:", "//127.0.0.1:");

/** The URL of the node in use. */
export const workingNode = () => advertised(working);

/** @param {Api.Cluster} cluster */
export function learnNodes(cluster) {
  const living = cluster.nodes.toSorted((a, b) => Number(b.alive) - Number(a.alive));
  // Seen from elsewhere, as through a tunnel, a node's address may be a stranger's, who must not get the token.
  const direct = cluster.nodes.some((node) => node.api === advertised(home) || node.api.startsWith("https:"));
  nodes = [...new Set([home, ...(direct ? living.map((node) => node.api) : [])])];
  // A node without a leader may be the one that is cut off.
  if (!cluster.leader) working = inTurn().at(1) ?? working;
}

function inTurn() {
  const first = Math.max(nodes.indexOf(working), 0);
  return [...nodes.slice(first), ...nodes.slice(0, first)];
}

/**
 * Returns the first answer that is not a 503, or throws a Failure. A change takes effect once, however many nodes get it.
 * @param {string} method
 * @param {string} path What follows /api/v1.
 * @param {{body?: string, limit?: number, reviver?: (key: string, value: any) => unknown}} [options]
 * @returns {Promise<any>}
 */
export async function call(method, path, { body, limit = method === "GET" ? readLimit : changeLimit, reviver } = {}) {
  const { token } = session;
  const headers = new Headers({ Authorization: `Bearer ${token}` });
  if (method !== "GET") headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  let failure = new Failure(0, "no node answers");
  for (const node of inTurn()) {
    let response, reply;
    try {
      const signal = AbortSignal.timeout(limit);
      response = await fetch(`${node}/api/v1${path}`, { method, headers, body, signal, cache: "no-store", credentials: "omit", redirect: "error" });
      reply = JSON.parse(await response.text(), reviver);
    } catch {
      continue;
    }
    if (response.status !== 503) working = node;
    if (response.ok) return reply;
    if (response.status === 401 && session.token === token) signOut("That token is not this cluster's.");
    failure = new Failure(response.status, reply?.error ?? response.statusText, reply?.line);
    if (response.status !== 503) break;
  }
  throw failure;
}

/** @param {string} name */
export const topologyPath = (name) => `/topologies/${encodeURIComponent(name)}`;

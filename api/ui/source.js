import { redraw } from "./dom.js";

/**
 * The latest answer to a call that is repeated. A failure leaves the answer in place.
 * @template T
 */
export class Source {
  /** @type {T | undefined} */
  value;
  /** @type {import("./api.js").Failure | undefined} */
  error;
  /** When the value came, by the clock. */
  received = 0;
  loading = false;
  /** When it last asked, by performance.now. */
  asked = -1e9;
  #load;

  /** @param {() => Promise<T>} load */
  constructor(load) {
    this.#load = load;
  }

  /** Asks again, unless it is still waiting or has asked within some seconds. */
  async refresh(seconds = 0) {
    if (this.loading || performance.now() - this.asked < seconds * 1000 - 500) return;
    this.loading = true;
    this.asked = performance.now();
    try {
      this.value = await this.#load();
      this.error = undefined;
      this.received = Date.now();
    } catch (error) {
      this.error = /** @type {import("./api.js").Failure} */ (error);
    }
    this.loading = false;
    redraw();
  }
}

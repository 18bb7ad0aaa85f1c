// Keeps one piece of data fresh, without ever keeping the proxy busy.

const SHORTEST_REST_MS = 250;
// A load that is slow, such as a search of every session, rests this many times as long as it took.
const REST_PER_LOAD = 10;
const LONGEST_REST_MS = 30_000;

export class Watch {
  data = null;
  error = null;
  #options;
  #loading = null;
  #timer = null;
  #restedAt = 0;
  #tookBefore = 0;
  #stale = false;

  /** `load` takes an abort signal. It runs at once, and then `every` so many milliseconds. */
  constructor(options) {
    this.#options = options;
    this.refresh();
  }

  /** Loads now, in place of any load that is under way. */
  async refresh() {
    this.stop();
    const { signal } = (this.#loading = new AbortController());
    const began = performance.now();
    this.#stale = false;
    const outcome = await this.#options.load(signal).then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    Object.assign(this, outcome);
    this.#loading = null;

    // It takes two slow loads in a row, or one hiccup would freeze a page that says it is live.
    const took = performance.now() - began;
    const rest = Math.max(SHORTEST_REST_MS, Math.min(took, this.#tookBefore) * REST_PER_LOAD);
    this.#tookBefore = took;
    this.#restedAt = performance.now() + Math.min(rest, LONGEST_REST_MS);
    this.#schedule(this.#stale ? 0 : this.#options.every);
    this.#options.onChange(this);
  }

  /** Something has changed, so loads soon. A burst of these makes one load. */
  nudge() {
    this.#stale = true;
    if (!this.#loading) this.#schedule(0);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#loading?.abort();
  }

  #schedule(wait) {
    const due = () => {
      if (!document.hidden || this.#options.whileHidden) this.refresh();
    };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(due, Math.max(wait, this.#restedAt - performance.now()));
  }
}

// Making work wait for memory, in place of running out of it.

/** One job's share of a budget. */
export interface Reservation {
  /** Sets its size. Growing may wait for room, and gives a promise only then. Shrinking never waits. */
  resize(bytes: number, signal?: AbortSignal | null): Promise<void> | undefined;
  /** Sets its size without waiting, for what is in memory already. Others wait the longer. */
  occupy(bytes: number): void;
  release(): void;
}

interface Holder {
  readonly order: number;
  /** What it has been given out of the capacity. It may hold an allowance more. */
  granted: number;
  /** Since when it has held room without waiting for more. */
  since: number;
  readonly evict?: (reason: Error) => void;
}

interface Waiter {
  readonly holder: Holder;
  readonly bytes: number;
  admit(): void;
}

/** The rest of the capacity is for running jobs to grow into. */
const SHARE_FOR_NEW_JOBS = 0.75;
/** A job that holds little is less in the way, and may only be slow because the machine is busy. */
const EVICT_AFTER_MS = { large: 3000, small: 20_000 };
const LARGE_SHARE = 1 / 32;

/**
 * Running jobs go before new ones, and older before younger. One job at a time may pass the capacity, so jobs that hold
 * some room and wait for more cannot block each other for good. The true bound is therefore the capacity, the largest job,
 * and an allowance for each job.
 */
export class MemoryBudget {
  readonly #capacity: number;
  readonly #allowance: number;
  readonly #waiting = new Set<Waiter>();
  readonly #holders = new Set<Holder>();
  #granted = 0;
  #started = 0;
  #overdrawn: Holder | undefined;

  /** A job may grow by the `allowance` without waiting, so small jobs and small steps do not feel large ones. */
  constructor({ capacity, allowance }: { capacity: number; allowance: number }) {
    this.#capacity = capacity;
    this.#allowance = allowance;
  }

  /** A job that should be brief gives `evict`, which must end it. That is called if it sits on room that others wait for. */
  reserve(evict?: Holder['evict']): Reservation {
    const holder = { order: this.#started++, granted: 0, since: 0, evict };
    return {
      resize: (bytes, signal) => this.#resize(holder, bytes, signal),
      occupy: (bytes) => this.#grant(holder, bytes),
      release: () => void this.#resize(holder, 0),
    };
  }

  #resize(holder: Holder, bytes: number, signal?: AbortSignal | null): Promise<void> | undefined {
    const isSmallStep = bytes <= holder.granted + this.#allowance;
    if (isSmallStep || holder === this.#overdrawn || (this.#waiting.size === 0 && this.#fits(holder, bytes))) {
      this.#grant(holder, isSmallStep ? Math.min(bytes, holder.granted) : bytes);
      if (bytes === 0) for (const waiter of this.#waiting) if (waiter.holder === holder) waiter.admit();
      this.#admitWaiting();
      return undefined;
    }
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const patience = setInterval(() => this.#evictStalled(), EVICT_AFTER_MS.large);
      const leave = (): void => {
        clearInterval(patience);
        this.#waiting.delete(waiter);
        reject(signal?.reason);
        this.#admitWaiting();
      };
      const admit = (): void => {
        clearInterval(patience);
        holder.since = performance.now();
        this.#waiting.delete(waiter);
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      const waiter = { holder, bytes, admit };
      signal?.addEventListener('abort', leave, { once: true });
      this.#waiting.add(waiter);
      this.#admitWaiting();
    });
  }

  #admitWaiting(): void {
    if (this.#granted <= this.#capacity || this.#overdrawn?.granted === 0) this.#overdrawn = undefined;
    if (this.#waiting.size === 0) return;
    const isNew = ({ holder }: Waiter): number => Number(holder.granted === 0);
    for (const waiter of [...this.#waiting].sort((a, b) => isNew(a) - isNew(b) || a.holder.order - b.holder.order)) {
      if (!this.#fits(waiter.holder, waiter.bytes)) {
        if (this.#overdrawn || (isNew(waiter) && this.#granted > 0)) return;
        this.#overdrawn = waiter.holder;
      }
      this.#grant(waiter.holder, waiter.bytes);
      waiter.admit();
    }
  }

  #evictStalled(): void {
    const waiting = new Set([...this.#waiting].map(({ holder }) => holder));
    for (const holder of this.#holders) {
      const patience = EVICT_AFTER_MS[holder.granted > this.#capacity * LARGE_SHARE ? 'large' : 'small'];
      if (waiting.has(holder) || performance.now() - holder.since < patience) continue;
      holder.evict?.(new Error('it was too slow, while others waited for the memory that it held'));
    }
  }

  #fits({ granted }: Holder, bytes: number): boolean {
    return this.#granted - granted + bytes <= this.#capacity * (granted > 0 ? 1 : SHARE_FOR_NEW_JOBS);
  }

  #grant(holder: Holder, bytes: number): void {
    if (holder.granted === 0) holder.since = performance.now();
    if (bytes > 0) this.#holders.add(holder);
    else this.#holders.delete(holder);
    this.#granted += Math.ceil(bytes) - holder.granted;
    holder.granted = Math.ceil(bytes);
  }
}

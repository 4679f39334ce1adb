// The server's answer to a question that follows from the state, and whether it is still current.
const SLOW_MS = 1000;

export class Question {
  answer = null; // the last one that arrived, which may be to an earlier question
  error = null;
  pending = false;
  slow = false;
  #key; #number = 0;

  constructor(fetchAnswer, onProgress) {
    Object.assign(this, { fetchAnswer, onProgress });
  }

  get isCurrent() {
    return !this.pending && !this.error;
  }

  // Asks unless this is the last question again. An answer to any but the newest is dropped.
  async ask(question, again = false) {
    const key = JSON.stringify(question), same = key === this.#key;
    if (same && (!again || this.pending)) return;
    const number = ++this.#number, isNewest = () => number === this.#number;
    this.#key = key;
    if (!same) Object.assign(this, { pending: true, error: null });
    const timer = setTimeout(() => {
      if (!isNewest()) return;
      this.slow = this.pending;
      this.onProgress();
    }, SLOW_MS);
    const outcome = await this.fetchAnswer(question).then((answer) => ({ answer, error: null }), (error) => ({ error }));
    clearTimeout(timer);
    if (!isNewest()) return;
    Object.assign(this, outcome, { pending: false, slow: false });
    this.onProgress();
  }
}

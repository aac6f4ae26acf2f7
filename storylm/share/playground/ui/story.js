// A story being written, and the choices behind each token.

import { END } from "../model/tokenizer.js";
import { counted, find, findInput, make, opening } from "./elements.js";
import { memory } from "./memory.js";
import { about, call, coalesced, pause, tokenizer } from "./model.js";
import { pickable, reveal, showPicked } from "./picking.js";
import { guessRow, piece } from "./pieces.js";
import { Settings } from "./settings.js";

/** @import { Engine } from "../model/engine.js" */
/**
 * @typedef {ReturnType<Engine["predict"]>} Prediction
 * @typedef {{ids: number[], hidden: number}} Prompt The first `hidden` ids are not shown.
 * @typedef {{typed: string, ids: number[], promptLength: number, kinds: string[]}} Saved
 */

const READING_PACE = 25; // milliseconds between tokens
const BURST = 16; // tokens at a time, at full speed
const EARLY = 60; // tokens: a finished story points out the most open choice among its first

export class Story {
  /** @type {number[]} */
  ids = [];
  promptLength = 0;
  hidden = 0;
  speller = tokenizer.streamer();
  /** @type {number | null} the place in `ids` whose rivals are shown; null for the next token */
  picked = null;
  edits = 0; // an answer from the worker is stale if this has changed since the question
  writing = false;
  typed = ""; // what the box held when this story began
  /** @type {Saved | null} the story that this one replaced */
  earlier = null;

  /**
   * @param {HTMLElement} part the section of the page that holds it
   * @param {string[]} examples of what to type
   * @param {(box: HTMLInputElement) => Prompt} prompt with no ids if it can't be used
   * @param {(story: Story) => void} changed called when the text has changed
   */
  constructor(part, examples, prompt, changed = () => {}) {
    const box = findInput("textarea", part);
    this.part = part;
    this.box = box;
    this.prompt = () => prompt(box);
    this.changed = changed;
    this.text = find(".story", part);
    this.rivals = find(".guesses", part);
    this.showChoices = coalesced(find(".choices", part), () => this.askForChoices());
    const card = /** @type {HTMLDetailsElement} */ (find(".settings", part));
    this.settings = new Settings(card, () => this.writing || this.showChoices());

    const onClick = (/** @type {string} */ selector, /** @type {() => void} */ action) => {
      const button = find(selector, part);
      button.addEventListener("click", () => button.ariaDisabled || action());
    };
    onClick(".start", () => this.writeAnother());
    onClick(".pause", () => (this.writing ? this.stop("Stopped.") : this.write()));
    onClick(".step", () => this.write(1));
    onClick(".undo", () => this.earlier && this.restore(this.earlier));
    onClick(".close", () => this.letGo());
    onClick(".suggest", () => {
      box.value = examples[(examples.indexOf(box.value) + 1) % examples.length];
      this.writeAnother();
    });
    box.addEventListener("input", () => {
      if (box.value.replace(/ +$/, "") !== this.typed.replace(/ +$/, "")) this.reset();
    });
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.writeAnother();
    });
    pickable(this.text, (index) => this.pick(this.hidden + index));
    part.addEventListener("keydown", ({ key, target }) => {
      if (key === "Escape" && target !== box) this.letGo();
    });
    for (const reach of ["pointerdown", "focusin"]) {
      // The rows must hold still for whoever reaches for one.
      this.rivals.addEventListener(reach, () => this.writing && this.showState(false, "Stopped."));
    }

    const saved = memory[part.id];
    memory[part.id] = this;
    this.reset();
    if (saved) this.restore(saved);
    else this.write();
  }

  /** @returns {Saved} */
  toJSON() {
    const { typed, ids, promptLength } = this;
    const kinds = Array.from(this.text.children, (span) => span.className);
    return { typed, ids: [...ids], promptLength, kinds };
  }

  /** @param {Saved} saved */
  restore({ typed, ids, promptLength, kinds }) {
    this.box.value = typed;
    this.reset();
    this.cut(0);
    this.promptLength = promptLength;
    for (const [place, token] of ids.entries()) this.append(token, kinds[place - this.hidden]);
    this.stop("");
  }

  get ended() {
    return this.ids.length > this.promptLength && this.ids.at(-1) === END;
  }

  /** Write on, until the story ends, `limit` tokens are added, or somebody steps in. */
  async write(limit = about.sampler.max_tokens) {
    if (!this.ids.length) return;
    this.showState(true, "Writing…");
    const [started, from] = [performance.now(), this.ids.length];
    let [trimmed, paced] = [false, limit === 1 || this.ended];
    let doubt = { place: from - Number(this.ended), probability: 1 };
    while (!this.ended && this.ids.length - from < limit) {
      if (this.part.hidden) return this.stop("Stopped."); // another part needs the model now
      const { edits, ids, promptLength } = this;
      const slowly = limit > 1 && !this.settings.fullSpeed;
      const most = slowly ? 1 : Math.min(BURST, from + limit - ids.length);
      const [predictions] = await Promise.all([
        call("generate", ids, promptLength, this.settings.sampler, most),
        slowly && pause(READING_PACE),
      ]);
      if (edits !== this.edits) return;
      for (const prediction of predictions) {
        const [place, probability] = [ids.length, prediction.guesses[0].before];
        this.append(prediction.token);
        if (prediction === predictions.at(-1)) this.drawChoices(prediction, place);
        if (place < from + EARLY && probability < doubt.probability) doubt = { place, probability };
        trimmed ||= prediction.trimmed;
      }
      paced ||= slowly;
    }
    const speed = Math.round((1000 * (this.ids.length - from)) / (performance.now() - started));
    const length = counted(this.ids.length - this.promptLength, "token");
    const sentences = [
      paced ? `${length}.` : `${length}, ${speed} a second.`,
      !this.ended && limit > 1 && `It pauses after ${limit}: press Continue for more.`,
      trimmed && `The model sees ${about.config.context} at most, so it has lost the start.`,
    ];
    this.stop(sentences.filter(Boolean).join(" "), this.ended ? doubt.place : null);
  }

  writeAnother() {
    this.settings.reseed();
    this.reset();
    this.write();
  }

  /** Go back to the prompt alone. */
  reset() {
    const { ids, hidden } = this.prompt();
    this.cut(0);
    [this.typed, this.promptLength, this.hidden] = [this.box.value, ids.length, hidden];
    for (const token of ids) this.append(token, "given");
    this.stop("");
  }

  /** @param {number} length how many ids to keep */
  cut(length) {
    if (this.ids.length > Math.max(length, this.promptLength)) this.earlier = this.toJSON();
    this.rivals.inert = true; // they are those of a place that may be gone
    this.ids.length = length;
    this.promptLength = Math.min(this.promptLength, length);
    for (const span of [...this.text.children].slice(Math.max(0, length - this.hidden))) {
      span.remove();
    }
    this.speller = tokenizer.streamer();
    this.ids.slice(this.hidden).forEach(this.speller);
    this.changed(this);
  }

  /** @param {number} token */
  append(token, className = "") {
    this.edits++;
    if (this.ids.push(token) <= this.hidden) return;
    const text = token === END ? "" : this.speller(token);
    const kind = token === END ? "the-end" : text === "\n" ? "break" : "";
    this.text.append(make("span", `${className} ${kind}`.trim(), text));
    this.changed(this);
  }

  /** @param {string} status @param {number | null} picked */
  stop(status, picked = null) {
    this.showState(false, status, picked);
    this.showChoices();
  }

  /** @param {number | null} place */
  pick(place) {
    this.stop(this.writing ? "Stopped." : (find(".status", this.part).textContent ?? ""), place);
    this.part.classList.toggle("picking", place !== null);
    if (place !== null) reveal(find(".choices", this.part));
  }

  letGo() {
    this.pick(null);
    this.text.focus({ preventScroll: true });
  }

  /**
   * Put `token` at `place`. In the middle of a story, the rest is written again from there.
   * @param {number} place @param {number} token
   */
  choose(place, token) {
    const inTheMiddle = place < this.ids.length;
    this.text.focus({ preventScroll: true });
    this.cut(place);
    this.append(token, "chosen");
    if (inTheMiddle) this.write();
    else this.stop("");
  }

  /** @param {boolean} writing @param {string} status @param {number | null} picked */
  showState(writing, status, picked = null) {
    this.edits++;
    [this.writing, this.picked] = [writing, picked];
    this.part.classList.toggle("writing", writing);
    this.part.classList.remove("picking");
    showPicked(this.text, picked === null ? null : picked - this.hidden);
    find(".status", this.part).textContent = status;
    find(".pause", this.part).textContent = writing ? "Stop" : "Continue";
    const stuck = this.ended || !this.ids.length;
    const disabled = { pause: stuck, step: stuck, undo: !this.earlier };
    for (const [button, off] of Object.entries(disabled)) {
      find(`.${button}`, this.part).ariaDisabled = off ? "true" : null; // `disabled` drops the focus
    }
  }

  async askForChoices() {
    const { edits, ids, promptLength } = this;
    if (!ids.length) return this.rivals.replaceChildren();
    const place = this.picked ?? ids.length - Number(this.ended);
    const [before, { sampler }] = [ids.slice(0, place), this.settings];
    const prediction = await call("predict", before, promptLength, sampler, ids[place]);
    if (edits === this.edits) this.drawChoices(prediction, place);
  }

  /** @param {Prediction} prediction @param {number} place */
  drawChoices({ guesses, kept }, place) {
    const written = this.ids[place];
    const longest = Math.max(...guesses.flatMap(({ before, after }) => [before, after]));
    const rows = guesses.map(({ token, before, after }) => {
      const row = guessRow("button", token, before, after, longest);
      row.ariaCurrent = token === written ? "true" : null;
      row.addEventListener("click", () => this.choose(place, token));
      return row;
    });
    const next = written === undefined || this.writing;
    const title = next ? ["What comes next?"] : ["Rivals of ", piece(written)];
    find(".choices h2", this.part).replaceChildren(...title);
    this.rivals.replaceChildren(...rows);
    this.rivals.inert = false;
    find(".kept", this.part).textContent = kept.toLocaleString("en");
  }
}

export function startWrite() {
  new Story(find("#write"), about.openings, (box) => ({
    ids: [END, ...tokenizer.encode(opening(box))],
    hidden: 1,
  }));
}

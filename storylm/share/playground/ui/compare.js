// Compare: which sentence does the model find likeliest?

import { END, utf8 } from "../model/tokenizer.js";
import { counted, find, findInput, make, note, typed } from "./elements.js";
import { about, call, coalesced, pause, tokenizer } from "./model.js";
import { pickable, showPicked } from "./picking.js";
import { bar, chip, percent, piece } from "./pieces.js";

const MOST_SENTENCES = 12;

/**
 * @typedef {ReturnType<import("../model/engine.js").Engine["score"]>} Surprisal
 * @typedef {{sentence: string, tokens: Surprisal[], bits: number, bitsPerByte: number}} Scored
 */

/** @param {Scored} scored @param {number} worst the most bits per byte of any sentence */
function sentenceCard({ sentence, tokens, bits, bitsPerByte }, worst) {
  const bytes = utf8(sentence).length;
  const chips = tokens.map(({ token, bits }) => {
    const level = about.surprisal_levels.filter((least) => bits >= least).length;
    return chip(token, bits.toFixed(1), `level${level}`);
  });
  const text = make("div", "chips", ...chips);
  text.role = "group";
  text.ariaLabel = "Its tokens, each with its bits. The arrow keys pick one.";
  const detail = make("p", "quiet", `${bits.toFixed(1)} bits in ${counted(bytes, "byte")}.`);
  detail.ariaLive = "polite";
  pickable(text, (index) => {
    const { token, bits, guess } = tokens[index];
    showPicked(text, index);
    detail.replaceChildren("It gave ", piece(token), ` ${percent(2 ** -bits)}. `);
    const other = ["Its best guess was ", piece(guess.token), ` (${percent(guess.probability)}).`];
    detail.append(...(guess.token === token ? ["That was its best guess."] : other));
  });
  const score = make("p", "score", make("b", "", bitsPerByte.toFixed(2)), " bits per byte");
  const both = make("div", "", make("p", "sentence", sentence), text);
  both.dir = "auto";
  return make("li", "card", score, bar(bitsPerByte / worst), both, detail);
}

export function startCompare() {
  const box = findInput("#sentences");
  const show = coalesced(find("#ranking"), async () => {
    const lines = typed(box)
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    if (!lines.length) note(box, "Type a sentence on each line.");
    if (lines.length > MOST_SENTENCES) note(box, `Only the first ${MOST_SENTENCES} lines count.`);
    const [text, sentences] = [box.value, /** @type {Scored[]} */ ([])];
    for (const sentence of lines.slice(0, MOST_SENTENCES)) {
      const [ids, tokens] = [[END], /** @type {Surprisal[]} */ ([])];
      for (const token of tokenizer.encode(sentence)) {
        while (find("#compare").hidden) await pause(200); // another part needs the model now
        if (box.value !== text) return; // this runs again, with the new text
        tokens.push(await call("score", ids, token));
        ids.push(token);
      }
      const bits = tokens.reduce((sum, token) => sum + token.bits, 0);
      sentences.push({ sentence, tokens, bits, bitsPerByte: bits / utf8(sentence).length });
    }
    sentences.sort((a, b) => a.bitsPerByte - b.bitsPerByte);
    const worst = Math.max(...sentences.map((sentence) => sentence.bitsPerByte));
    find("#ranking").replaceChildren(...sentences.map((one) => sentenceCard(one, worst)));
  });
  box.addEventListener("input", show);
  show();
}

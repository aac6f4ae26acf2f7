// Reading a request by plain rules, as storylm/instruct/asked.py does. The comments are there.

/**
 * @typedef {object} Rules
 * @property {string} any_story
 * @property {Record<string, string>} patterns
 * @property {Record<string, string>} lists Words, with a space between them.
 */

/** @param {string} word */
const capitalised = (word) => word.replace(/^./u, (letter) => letter.toUpperCase());
/** @param {string} word */
const hasCapital = (word) => /^\p{Lu}/u.test(word);

export class RequestReader {
  /** @param {Rules} rules @param {(word: string) => boolean} hasToken */
  constructor({ any_story, patterns, lists }, hasToken) {
    this.anyStory = any_story;
    this.hasToken = hasToken;
    this.word = new RegExp(patterns.word, "gu");
    this.piece = new RegExp(patterns.piece, "gu");
    this.refusal = new RegExp(patterns.refusal, "giu");
    /** @param {string} list @param {string} word */
    this.has = (list, word) => ` ${lists[list]} `.includes(` ${word} `);
  }

  /** @param {string} text */
  neighbours(text) {
    const pieces = [...text.matchAll(this.piece)];
    const sides = [".", ...pieces.map((piece) => piece[0]), "."];
    return pieces
      .map(({ 0: word, index }, place) => {
        return { before: sides[place].toLowerCase(), word, after: sides[place + 2], index };
      })
      .filter(({ word }) => /^\p{L}/u.test(word));
  }

  /** @param {{before: string, word: string, after: string}} place */
  lacksItsCapital({ before, word, after }) {
    const isKnown = this.has("names", capitalised(word));
    const isCommonName = isKnown && this.hasToken(capitalised(word)) && this.has("closing", before);
    const isRare = (!this.hasToken(word) || isCommonName) && !this.has("wording", word);
    const couldBe = isKnown || (isRare && !/(s|ing|ed)$/.test(word));
    if (["named", "called"].includes(before)) return couldBe;
    if (this.has("introducing", before) && this.has("closing", after)) return couldBe;
    return (
      isRare &&
      (["about", "for"].includes(before) ? couldBe : isKnown && !this.has("articles", before))
    );
  }

  /** @param {string} typed */
  withCapitals(typed) {
    let text = typed === typed.toUpperCase() ? typed.toLowerCase() : typed;
    for (const place of this.neighbours(text).reverse()) {
      const { word, index } = place;
      if (word === word.toLowerCase() && this.lacksItsCapital(place)) {
        text = text.slice(0, index) + capitalised(word) + text.slice(index + word.length);
      }
    }
    return text;
  }

  /** @param {{before: string, word: string, after: string}} place @param {boolean} inAList */
  isWanted({ before, word, after }, inAList) {
    if (hasCapital(word)) {
      if (this.has("names", word)) return !["I", "we", "you"].includes(after);
      return !".!?".includes(before) && !this.has("wording", word.toLowerCase());
    }
    if (this.has("small", word) || this.has("relations", word) || /['’]/.test(word)) return false;
    if (before === "," && !inAList) return [",", "and", "&"].includes(after);
    return this.has("leading", before) && (this.has("closing", after) || hasCapital(after));
  }

  /** @param {string} typed */
  read(typed) {
    const request = typed.replace(/([A-Za-z]+)-free\b/g, "no $1");
    const refusals = [...request.matchAll(this.refusal)].map((found) => found[1] ?? "").join(" ");
    const words = refusals.toLowerCase().match(this.word) ?? [];
    const refused = words.filter((word) => !this.has("small", word));
    const rest = request
      .replace(this.refusal, (found, things) => (things ? "" : found))
      .replace(/^[ ,.;!]+/, "");
    const text = this.withCapitals(/\p{L}/u.test(rest) ? rest : this.anyStory);
    const wanted = [];
    let inAList = false;
    for (const place of this.neighbours(text)) {
      const isAskedFor = this.isWanted(place, inAList);
      if (isAskedFor) wanted.push(place.word);
      inAList = isAskedFor && !hasCapital(place.word);
    }
    return { text, wanted: [...new Set(wanted)], refused: [...new Set(refused)] };
  }
}

// Ask: a tuned model answers a request. The format is that of storylm/instruct/chat.py.

import { END } from "../model/tokenizer.js";
import { counted, find, make, note, typed } from "./elements.js";
import { about, tokenizer } from "./model.js";
import { Story } from "./story.js";

/**
 * @typedef {object} Chat
 * @property {number} user The role tokens.
 * @property {number} assistant
 * @property {string[]} examples
 * @property {string} passed This and the rest are from storylm/instruct/asked.py.
 * @property {string} listed
 * @property {string[]} never
 * @property {string[]} wording
 */

const LETTERS = /\p{L}+/gu;

/** As `asked_words` does. @param {string} request @param {Chat} chat */
function askedWords(request, { passed, listed, never, wording }) {
  const wanted = request.toLowerCase().replace(new RegExp(passed, "g"), " ");
  const inList = [...wanted.matchAll(new RegExp(listed, "g"))].map((match) => match[1]);
  const ignored = [...never, ...wording.filter((word) => !inList.includes(word))];
  return [...new Set(wanted.match(LETTERS))].filter((word) => !ignored.includes(word));
}

/** Mark each requested word in the story, and tick it off in the list above.
 * @param {Story} story @param {string[]} requested
 */
function markWords({ text }, requested) {
  const spans = [...text.children];
  const owners = spans.flatMap((span) => Array(span.textContent?.length).fill(span)); // by letter
  const used = new Set();
  for (const span of spans) span.classList.remove("requested");
  for (const { 0: word, index } of (text.textContent ?? "").matchAll(LETTERS)) {
    if (!requested.includes(word.toLowerCase())) continue;
    used.add(word.toLowerCase());
    for (const span of owners.slice(index, index + word.length)) span.classList.add("requested");
  }
  const items = requested.map((word) =>
    used.has(word) ? make("li", "requested", `✓ ${word}`) : make("li", "", `○ ${word}`),
  );
  const count = `${used.size} of ${counted(requested.length, "word")} used`;
  find("#requested").replaceChildren(...items, make("li", "quiet", items.length ? count : ""));
}

export function startAsk() {
  const chat = /** @type {Chat} */ (about.chat);
  const most = Math.floor(about.config.context / 2); // the story needs the rest
  /** @type {string[]} */
  let requested = [];

  /** @param {HTMLInputElement} box */
  function requestIn(box) {
    const request = typed(box).trim();
    const ids = [END, chat.user, ...tokenizer.encode(` ${request}`), chat.assistant];
    requested = [];
    if (!request) note(box, "Type a request, or press “Suggest one”.");
    else if (ids.length > most) {
      note(box, `That takes ${ids.length} tokens, and a request may take ${most}. Shorten it.`);
    } else {
      requested = askedWords(request, chat);
      const rare = requested
        .filter((word) => request.match(LETTERS)?.includes(word)) // a name has a capital
        .filter((word) => tokenizer.encode(` ${word}`).length > 1)
        .map((word) => `“${word}”`);
      if (rare.length)
        note(box, `The model has no token for ${rare.join(" or ")}, so it may stumble.`);
      return { ids, hidden: ids.length };
    }
    return { ids: [], hidden: 0 };
  }

  new Story(find("#ask"), chat.examples, requestIn, (story) => markWords(story, requested));
}

// The sliders and boxes that steer the drawing of each token.

import { findInput } from "./elements.js";
import { about } from "./model.js";

/** @import { Sampler } from "../model/sampling.js" */

const SEEDS = 1_000_000; // a new seed is below this, to be easy to copy

export class Settings {
  /** @param {HTMLDetailsElement} card @param {() => void} changed */
  constructor(card, changed) {
    this.card = card;
    card.open = !matchMedia("(max-width: 52rem)").matches; // on a phone, the story comes first
    this.input("seed").addEventListener("input", () => {
      this.input("reseed").checked = false; // whoever types a seed wants it kept
    });
    card.addEventListener("input", () => {
      this.showValues();
      changed();
    });
    this.showValues();
  }

  /** @param {string} name */
  input(name) {
    return findInput(`[name=${name}]`, this.card);
  }

  /** @returns {Sampler} */
  get sampler() {
    const sliders = [...this.card.querySelectorAll("input")].filter((one) => one.type === "range");
    const values = Object.fromEntries(sliders.map(({ name, value }) => [name, Number(value)]));
    return { ...about.sampler, ...values, seed: this.input("seed").value };
  }

  get fullSpeed() {
    return this.input("fast").checked;
  }

  reseed() {
    if (!this.input("reseed").checked) return;
    this.input("seed").value = `${Math.floor(Math.random() * SEEDS)}`;
  }

  showValues() {
    for (const slider of this.card.querySelectorAll(".slider")) {
      const { value, dataset } = findInput("input", slider);
      findInput(".value", slider).textContent = value === dataset.off ? "off" : value;
    }
  }
}

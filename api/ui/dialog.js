// Asks before a change is made, and shows a refusal without closing.
import { drawNow, h, redraw } from "./dom.js";
import { button, notice } from "./widgets.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb The label of the button that goes ahead.
 * @property {boolean} [grave] It cannot be undone.
 * @property {import("./dom.js").Content} body
 * @property {(form: FormData) => Promise<unknown>} act
 */

/** @type {Question & {busy?: boolean, refusal?: string} | undefined} */
let asked;

const element = () => document.querySelector("dialog");

/** @param {Question} question */
export function ask(question) {
  asked = undefined;
  drawNow(); // The last question's fields must not be reused.
  asked = question;
  drawNow();
  element()?.showModal();
}

export const closeDialog = () => element()?.close();

export function dialogView() {
  const question = asked;
  if (!question) return null;
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (question.busy) return;
    Object.assign(question, { busy: true, refusal: "" });
    redraw();
    try {
      await question.act(new FormData(/** @type {HTMLFormElement} */ (event.target)));
      if (asked === question) closeDialog();
    } catch (error) {
      question.refusal = /** @type {Error} */ (error).message;
    }
    question.busy = false;
    redraw();
  };
  return h("dialog.card", { "aria-labelledby": "question" },
    h("form", { onsubmit },
      h("h2", { id: "question" }, question.title),
      question.body,
      h("div", { role: "alert" }, question.refusal && notice("bad", question.refusal)),
      h("div.buttons", {},
        button("Cancel", closeDialog),
        h("button.button", { id: "confirm", class: question.grave ? "grave" : "primary", "aria-disabled": Boolean(question.busy) }, question.verb))));
}

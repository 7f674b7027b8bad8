// Acting: signing in, asking before what cannot be undone, sending a command, and saying what it did.

import { Refusal, request } from "./connection.js";
import { h, save, useKept } from "./dom.js";
import { sentence } from "./format.js";
import { button, field, note } from "./parts.js";
import { queryString } from "./route.js";
import { change, remember, ui } from "./store.js";
import { useLayoutEffect, useState } from "./vendor/hooks.js";

const FORBIDDEN = 403;
const UNSURE = "The service did not answer, so it is not known whether this was done. Look before you try again.";

/**
 * @param {string} url
 * @param {string} credential
 * @param {BodyInit} [body]
 * @returns {Promise<{text: string, session: string}>}
 */
const post = async (url, credential, body) =>
  (await request(url, { method: "POST", headers: { "Beliefstream-Operator": credential }, body })).json();

/** @param {unknown} error @param {string} unanswered */
const failure = (error, unanswered) => ({
  text: error instanceof Refusal ? sentence(error.message) : unanswered,
  failed: true,
});

/**
 * With the operator's token or a ticket. The browser keeps only the session that it gets for them, if `lasting`.
 * @param {string} credential
 */
export async function signIn(credential, lasting = true) {
  try {
    const { session } = await post("api/session", credential);
    if (lasting) remember("session", session);
    change({ session });
    return null;
  } catch (error) {
    return failure(error, "The service cannot be reached, or that is not a token.");
  }
}

export function signOut() {
  remember("session", null);
  change({ session: null });
}

/**
 * Gives whether it was done. An `answer` replaces the service's.
 * @param {string} url @param {BodyInit} body @param {string} [answer]
 */
export async function act(url, body, answer) {
  try {
    const { text } = await post(url, ui.session ?? "", body);
    change({ outcome: { text: answer ?? text, failed: false }, actions: ui.actions + 1 });
    return true;
  } catch (error) {
    if (error instanceof Refusal && error.status === FORBIDDEN) signOut();
    change({ outcome: failure(error, UNSURE) });
    return false;
  }
}

/** @param {Api.Target} target @param {string} verb @param {object} body @param {string} [answer] */
export const command = ({ estimator, entity }, verb, body = {}, answer = undefined) =>
  act(`api/command${queryString({ estimator, entity, verb })}`, JSON.stringify(body), answer);

/**
 * Asks first. `label` names the button that goes ahead.
 * @param {string} question @param {string} consequence @param {string} label @param {() => unknown} proceed
 */
export function confirmThen(question, consequence, label, proceed) {
  const goAhead = () => {
    change({ dialog: null });
    proceed();
  };
  const buttons = h("div.tools", cancelButton({ autofocus: true }), button(label, goAhead, { class: "danger" }));
  change({ dialog: h(Dialog, { title: question }, h("p", consequence), buttons) });
}

/** @param {Api.Target} target @param {string} consequence */
export function resetButton(target, consequence) {
  const ask = () => confirmThen(`Reset ${target.entity}?`, consequence, "Reset", () => command(target, "reset"));
  return button("Reset", ask);
}

/** Saves a file of the service's, or says why there is none. @param {string} url @param {string} name */
export async function download(url, name) {
  try {
    save(await (await request(url)).blob(), name);
  } catch (error) {
    change({ outcome: failure(error, "The service cannot be reached.") });
  }
}

/** @param {Attributes} more */
const cancelButton = (more = {}) => button("Cancel", () => change({ dialog: null }), more);

/** @param {{title: string, children: Child}} props */
function Dialog({ title, children }) {
  /** @type {Kept<HTMLDialogElement>} */
  const element = useKept();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  const attributes = { ref: element, "aria-label": title, onCancel: () => change({ dialog: null }) };
  return h("dialog", attributes, h("div.stack", h("h2", title), children));
}

export function SignIn() {
  const [problem, setProblem] = useState("");
  /** @param {EventOn<SubmitEvent, HTMLFormElement>} event */
  async function onSubmit(event) {
    event.preventDefault();
    const failed = await signIn(event.currentTarget.token.value.trim());
    if (failed) setProblem(failed.text);
    else change({ dialog: null, outcome: null });
  }
  const form = h(
    "form.stack",
    { onSubmit },
    h("p", "On the service's machine, ", h("code", "beliefstream open CONFIG"), " opens this page signed in."),
    field("Operator's token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
    problem ? h("p.warning", { role: "alert" }, problem) : note("The token for looking does not work here."),
    h("div.tools", cancelButton(), h("button.primary", "Sign in")),
  );
  return h(Dialog, { title: "Sign in to act" }, form);
}

// What has happened and why, latest first.
import { call } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { Source } from "./source.js";
import { empty, loaded, topologyAddress } from "./widgets.js";

/** @param {string} [topology] The only one to tell of. */
export function timeline(topology) {
  /** @type {Source<Api.Events>} */
  const source = new Source(() => call("GET", `/events?${new URLSearchParams({ limit: "200", ...(topology && { topology }) })}`));

  /** @param {Api.Event} event */
  const entry = (event) =>
    h("li", { key: event.id, class: event.trouble ? "trouble" : event.kind },
      h("div.about", {},
        h("time", { datetime: event.time }, moment(event.time), event.until && event.until !== event.time && ` to ${moment(event.until)}`),
        h("span.kind", {}, event.kind),
        !topology && event.topology && h("a", { href: topologyAddress(event.topology) }, event.topology)),
      h("div", {}, event.text),
      event.cause && h("div.muted", {}, event.cause));

  return {
    refresh: () => source.refresh(2),
    view: () => loaded(source, ({ events }) =>
      events?.length ? h("ol.timeline", { tabindex: 0, "aria-label": "Events, latest first" }, events.toReversed().map(entry)) : empty("Nothing has happened yet.")),
  };
}

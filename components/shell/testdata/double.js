// A bolt with no library. It emits twice its input, and acks only when it has been told where that went.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const unanswered = [];

function send(message) {
  process.stdout.write(`${JSON.stringify(message, null, 1)}\nend\n`);
}

function receive(message) {
  if (Array.isArray(message)) {
    send({ command: message.length === 1 ? "ack" : "fail", id: unanswered.shift() });
  } else if (message.pidDir) {
    fs.writeFileSync(path.join(message.pidDir, String(process.pid)), "");
    send({ pid: process.pid });
  } else if (message.stream === "__heartbeat") {
    send({ command: "sync" });
  } else {
    unanswered.push(message.id);
    send({ command: "emit", anchors: message.id, tuple: [2 * message.tuple[0]] });
  }
}

let unparsed = "";
process.stdin.on("data", (chunk) => {
  const texts = (unparsed + chunk).split("\nend\n");
  unparsed = texts.pop();
  texts.forEach((text) => receive(JSON.parse(text)));
});

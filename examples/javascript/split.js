// The split bolt with no library: all that a bolt needs of the multilang protocol.
"use strict";

const readline = require("node:readline");

/** @param {object} message */
function send(message) {
  process.stdout.write(`${JSON.stringify(message)}\nend\n`);
}

/** @param {{pidDir: string} | {id: string, stream: string, tuple: string[]}} message */
function receive(message) {
  if ("pidDir" in message) {
    send({ pid: process.pid });
  } else if (message.stream === "__heartbeat") {
    send({ command: "sync" });
  } else {
    for (const word of message.tuple[0].match(/\S+/g) ?? []) {
      send({ command: "emit", tuple: [word], anchors: [message.id], need_task_ids: false });
    }
    send({ command: "ack", id: message.id });
  }
}

// Gale writes each message on one line.
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  if (line !== "end") {
    receive(JSON.parse(line));
  }
});

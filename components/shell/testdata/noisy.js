// double.js, with output before its handshake and between its messages.
"use strict";

console.log("a banner");
console.log(JSON.stringify({ level: "info", pid: 1 }));
process.stdout.write("no newline {");
process.stdin.on("data", () => console.log("working on", { bytes: "some" }));

require("./double.js");

"""A bolt with no library, which acks at once, and writes slowly to the file "written" when it is flushed."""

import json
import os
import sys
import time
from pathlib import Path


def send(message):
    print(json.dumps(message), "end", sep="\n", flush=True)


messages = (json.loads(line) for line in sys.stdin if line != "end\n")
next(messages)
send({"pid": os.getpid()})
lines = []
for message in messages:
    if message["stream"] != "__heartbeat":
        lines.append(f"{message['tuple'][0]}\n")
        send({"command": "ack", "id": message["id"]})
        continue
    if message.get("flush") and lines:
        time.sleep(1)
        with open(Path(os.environ["SCRATCH"], "written"), "a") as file:
            file.writelines(lines)
        lines = []
    send({"command": "sync"})

"""Components written with Gale's module. The first argument names the one to run."""

import os
import pickle
import sys
import time
from pathlib import Path

import gale

print("printed at import: é")


def first_time(name):
    """Tells the first child of a test from those that follow it."""
    marker = Path(os.environ["SCRATCH"], name)
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def leave():
    print("x" * 5000, "my last words", file=sys.stderr)
    os._exit(3)


def garble():
    gale._channel.write("{'command': 'sync'}\nend\n")
    gale._channel.flush()


def fork():
    if os.fork() == 0:
        sys.exit(0)
    os.wait()


MISCHIEF = {
    "fork": fork,
    "exit": leave,
    "sleep": lambda: time.sleep(600),
    "garble": garble,
    "work": lambda: spin(2.5),
    "chatter": lambda: sys.stderr.write(("x" * 99 + "\n") * 100_000 + "y" * (1 << 20)),
    "raise": lambda: 1 / 0,
}


class Echo(gale.Bolt):
    """Emits its input, and gets up to conf["mischief"] at the number 5: once, or with conf["always"] at those."""

    def open(self):
        time.sleep(self.conf.get("start", 0))

    def process(self, tup):
        if "pause" in self.conf:
            time.sleep(self.conf["pause"])
        mischief = MISCHIEF.get(self.conf.get("mischief"))
        if mischief and (tup[0] in self.conf["always"] if "always" in self.conf else tup[0] == 5 and first_time("5")):
            mischief()
        self.emit(*tup)


class Compacts(gale.Bolt):
    """Has a method with a name that the module might want."""

    def process(self, tup):
        self.emit(self._compact(tup[0]))

    def _compact(self, text):
        return text.replace(" ", "")


class Origins(gale.Bolt):
    """Describes its input."""

    def process(self, tup):
        self.emit(f"{tup.source} {tup.fields[0]} {tup.decimal(tup.fields[0])}")


class Tiring(gale.Bolt):
    """Emits its input: from conf["from"] on slowly, until the file "mended" is there."""

    pause = 0.25

    def process(self, tup):
        if tup[0] >= self.conf["from"] and not Path(os.environ["SCRATCH"], "mended").exists():
            Path(os.environ["SCRATCH"], "slow").touch()
            time.sleep(self.pause)
        self.emit(*tup)


class TiringFlusher(Tiring):
    """Has checkpoints wait for it."""

    pause = 0.02

    def flush(self):
        pass


class Buffering(gale.Bolt):
    """Acks at once, and writes slowly to the file "written" when it is flushed."""

    def open(self):
        self.lines = []

    def process(self, tup):
        self.lines.append(f"{tup[0]}\n")

    def flush(self):
        time.sleep(1 if self.lines else 0)
        with open(Path(os.environ["SCRATCH"], "written"), "a") as file:
            file.writelines(self.lines)
        self.lines = []


class Unfit(gale.Bolt):
    """Emits what cannot cross for the first few numbers."""

    def process(self, tup):
        deep = []
        for _ in range(64):
            deep = [deep]
        self.emit({0: 1 << 128, 1: "\ud800", 2: deep, 3: "x" * (8 << 20)}.get(tup["n"], tup["n"]))


class Digits(gale.Bolt):
    """Emits a number in several ways. The last is from a held tuple, outside process."""

    def open(self):
        self.held = []

    def process(self, tup):
        n = tup["n"]
        self.emit([n, {1: (n, None)}, tup.decimal("n") * 3, n + 0, type(n) is float])
        self.held.append(tup.hold())

    def flush(self):
        for tup in self.held:
            self.emit(tup["n"], anchors=self.held)
        while self.held:
            self.ack(self.held.pop())


class Pickles(gale.Bolt):
    """Says whether a pickled tuple has the right decimal for a float that lies where its own once did in memory."""

    def process(self, tup):
        self.place, self.stored = id(tup["n"]), pickle.dumps(tup.hold())

    def flush(self):
        if stored := vars(self).pop("stored", None):
            floats = [n + 0.25 for n in range(100_000)]
            tup = pickle.loads(stored)
            tup.values[0] = next((n for n in floats if id(n) == self.place), floats[0])
            self.emit(tup.decimal("n") == tup["n"], anchors=[tup])
            self.ack(tup)


class Sum(gale.Bolt):
    """Holds its tuples until it is flushed, or has been ticked conf["ticks"] times since the first."""

    def open(self):
        self.held = []
        self.ticks = 0

    def process(self, tup):
        self.held.append(tup.hold())

    def tick(self):
        self.ticks += bool(self.held)
        if self.ticks == self.conf.get("ticks"):
            self.release()

    def flush(self):
        if "ticks" not in self.conf:
            self.release()

    def release(self):
        self.emit(sum(tup["n"] for tup in self.held), anchors=self.held)
        while self.held:
            self.ack(self.held.pop())


class Total(gale.Bolt):
    """Acks at once, and emits its total on ticks."""

    total = 0

    def process(self, tup):
        self.total += tup["n"]

    def tick(self):
        self.emit(self.total)


class Forgetful(gale.Bolt):
    def process(self, tup):
        if tup["n"] == 5 and first_time("5"):
            tup.hold()
        else:
            self.emit(*tup)


class Introspect(gale.Bolt):
    """Emits what it knows of its place."""

    def process(self, tup):
        self.count("seen", 2)
        self.gauge("level", 7)
        tasks = self.emit(0, stream="side", need_tasks=True)
        self.emit(1, stream="aimed", task=tasks[0] + 1)
        self.emit({"conf": self.conf, "context": self.context, "env": dict(os.environ), "tasks": tasks})


class Numbers(gale.Spout):
    """Emits the numbers below conf["count"], and ends."""

    def open(self):
        self.numbers = iter(range(self.conf["count"]))

    def next(self):
        n = next(self.numbers, None)
        if n is None:
            self.end()
        else:
            self.emit(n)


class Acked(Numbers):
    """Emits the same with ids. It notes each ack in a file, and a new child leaves out those numbers."""

    def open(self):
        self.notes = Path(os.environ["SCRATCH"], "acked")
        self.notes.touch()
        acked = {int(n) for n in self.notes.read_text().split()}
        print("starting after", len(acked), "acks")
        self.numbers = (n for n in range(self.conf["count"]) if n not in acked)

    def emit(self, n):
        super().emit(n, id=n)

    def ack(self, id):
        with self.notes.open("a") as notes:
            print(id, file=notes)


class Turns(gale.Spout):
    """Emits, for each record, how many commands it has had."""

    commands = records = 0

    def _take_turns(self, turns):
        self.commands += 1
        super()._take_turns(turns)

    def next(self):
        self.records += 1
        self.emit(self.commands)
        if self.records == self.conf["count"]:
            self.end()


class Mortal(gale.Spout):
    """The first child emits 0 with the id 0, and exits. The second emits 1 with the same id."""

    def open(self):
        self.first = first_time("spout")

    def next(self):
        self.emit(0 if self.first else 1, id=0)
        if self.first:
            self.count("flushed")
            MISCHIEF[self.conf["mischief"]]()
        self.end()

    def ack(self, id):
        self.count("acks")

    def fail(self, id):
        self.count("fails")


class Talkative(gale.Spout):
    """Emits in every command, and waits for the tasks."""

    def say(self, text, id=None):
        print(text, "reached", self.emit(text, id=id, need_tasks=True))

    def activate(self):
        self.say("activate", id={"a": [1]})

    def next(self):
        if first_time("next"):
            self.emit(1 << 128, id="unfit")

    def ack(self, id):
        self.say(f"ack {id}")

    def fail(self, id):
        self.say(f"fail {id}")

    def deactivate(self):
        self.say("deactivate")


class Broken(gale.Spout):
    """Raises an exception in the method conf["in"]."""

    def open(self):
        setattr(self, self.conf["in"], MISCHIEF["raise"])
        if self.conf["in"] == "open":
            self.open()


class Unlucky(Numbers):
    """The first three children fail in next."""

    def open(self):
        super().open()
        if any(first_time(name) for name in "abc"):
            self.next = MISCHIEF["raise"]


class Chain(gale.Spout):
    """Emits 0 and ends, and then emits the next number at each ack, up to conf["count"]."""

    def next(self):
        self.emit(0, id=0)
        self.end()

    def ack(self, id):
        if id + 1 < self.conf["count"]:
            self.emit(id + 1, id=id + 1)


class Hoarder(gale.Spout):
    """Emits conf["count"] numbers with no ids when it is deactivated."""

    def next(self):
        if first_time("next"):
            print("hoarding")

    def deactivate(self):
        for n in range(self.conf["count"]):
            self.emit(n)


class Live(Numbers):
    """The first child emits the numbers with no ids, and never ends. The next has missed them, and ends."""

    def open(self):
        super().open()
        self.first = first_time("live")

    def next(self):
        if not self.first:
            self.end()
        for n in self.numbers if self.first else ():
            self.emit(n)


globals()[sys.argv[1]]().run()

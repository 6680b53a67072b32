"""Components written for Storm with pystorm. The first argument names the one to run."""

import os
import signal
import sys
import time
from pathlib import Path

import pystorm


class Numbers(pystorm.Spout):
    """Emits the numbers below conf["count"], with no ids."""

    def initialize(self, conf, context):
        self.numbers = iter(range(conf["count"]))

    def next_tuple(self):
        n = next(self.numbers, None)
        if n is not None:
            self.emit([n])


class Broken(pystorm.Spout):
    def next_tuple(self):
        raise ValueError("no source")


class CarelessNumbers(Numbers):
    """Emits the same with ids, and leaves fail as it is."""

    def next_tuple(self):
        n = next(self.numbers, None)
        if n is not None:
            self.emit([n], tup_id=n)


class ReliableNumbers(pystorm.ReliableSpout):
    """Emits the same with ids, and logs each ack and the tasks that each emit reached."""

    def initialize(self, conf, context):
        self.numbers = iter(range(conf["count"]))

    def next_tuple(self):
        n = next(self.numbers, None)
        if n is not None:
            self.emit([n], tup_id=n, need_task_ids=True)

    def emit(self, tup, **options):
        self.log(f"{tup[0]} reached {super().emit(tup, **options)}")

    def ack(self, tup_id):
        super().ack(tup_id)
        self.log(f"acked {tup_id!r}, {len(self.unacked_tuples)} left")


class Careless(pystorm.Spout):
    """Emits conf["values"], each with an id, and ignores fail as pystorm does by default."""

    def initialize(self, conf, context):
        self.values = iter(conf["values"])

    def next_tuple(self):
        value = next(self.values, None)
        if value is not None:
            self.emit([int(value)], tup_id=value)


class Echo(pystorm.Bolt):
    """Emits its input, and raises an exception, which ends it, at conf["poison"]."""

    def process(self, tup):
        if tup.values.n == self.storm_conf.get("poison", "none"):
            raise ValueError("cannot stomach it")
        self.emit(tup.values)


class Tiring(pystorm.Bolt):
    """Emits its input: from conf["from"] on slowly, until the file "mended" is there."""

    def process(self, tup):
        if tup.values.n >= self.storm_conf["from"] and not Path(os.environ["SCRATCH"], "mended").exists():
            Path(os.environ["SCRATCH"], "slow").touch()
            time.sleep(0.02)
        self.emit(tup.values)


class Grumbler(pystorm.Bolt):
    """Reports an error with each tuple, and fails the first that it gets."""

    exit_on_exception = False
    failed = False

    def process(self, tup):
        if not self.failed:
            self.failed = True
            raise ValueError("with a fail")
        self.send_message({"command": "error", "msg": "with an ack"})
        self.emit(tup.values)


class Sum(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([sum(tup.values.n for tup in tups)])


class Full(pystorm.BatchingBolt):
    """Emits the size of each batch, which ends only when it has conf["size"] tuples."""

    def process(self, tup):
        super().process(tup)
        if len(self._batches[None]) == self.storm_conf["size"]:
            self.process_batches()

    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Batch(pystorm.BatchingBolt):
    """Emits a batch's tuples one by one. The first child is killed in the middle of its acks, at conf["fatal"]."""

    def process_batch(self, key, tups):
        for tup in tups:
            self.emit(tup.values)

    def ack(self, tup):
        marker = Path(os.environ["SCRATCH"], "killed")
        if not self.is_tick(tup) and tup.values.n == self.storm_conf.get("fatal") and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        super().ack(tup)


globals()[sys.argv[1]]().run()

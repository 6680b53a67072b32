"""Spouts and bolts in Python, for Gale's shell components.

Gale puts this module on the path of every child, so it needs no install:

    import gale

    class Split(gale.Bolt):
        def process(self, tup: gale.Tuple) -> None:
            for word in tup["line"].split():
                self.emit(word)

    Split().run()

Whatever is printed becomes a line of the worker's log. Use a component from one thread only.
"""

from __future__ import annotations

import io
import json
import math
import os
import sys
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, repeat
from json.encoder import encode_basestring_ascii as _quote
from time import monotonic
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from decimal import Decimal

__all__ = ["Bolt", "Component", "Spout", "Tuple"]

_END = "\nend\n"
# A busy child writes its replies together, once in so many seconds. Gale refills its window as they come.
_FLUSH_TIME = 0.00025
# A spout takes no further turn at one command after so many seconds.
_TURNS_TIME = 0.02
_encode = json.JSONEncoder(separators=(",", ":")).encode
_PLAIN = frozenset((str, int, bool, type(None)))
_WORDS = {None: "null", True: "true", False: "false"}

# The floats of a message that may not print as Gale sent them, such as 1.50, each by its id and with its text. An
# entry keeps its float alive, so no other object has that id. A subclass of float would show in programs.
_Digits = dict[int, tuple[float, str]]
_NO_DIGITS: _Digits = {}


def _float_text(number: float, digits: _Digits) -> str:
    entry = digits.get(id(number))
    if entry and entry[0] is number:  # the ids in a tuple that has been pickled mean nothing
        return entry[1]
    return repr(number) if math.isfinite(number) else _encode(number)


def _encode_exactly(value: Any, digits: _Digits) -> str:
    """Like _encode, but a Decimal, or a float in digits, keeps all its digits. The json module has no hook for that."""
    kind = type(value)
    if kind is float:
        return _float_text(value, digits)
    if kind in _PLAIN:  # _encode is slow to start
        return _quote(value) if kind is str else repr(value) if kind is int else _WORDS[value]
    if isinstance(value, (list, tuple)) and not _PLAIN.issuperset(map(type, value)):
        return "[" + ",".join([_encode_exactly(item, digits) for item in value]) + "]"
    if isinstance(value, dict):
        members = [f"{_encode_key(key)}:{_encode_exactly(item, digits)}" for key, item in value.items()]
        return "{" + ",".join(members) + "}"
    # Importing decimal would load a program's own numbers.py.
    decimal_type: Any = getattr(sys.modules.get("decimal"), "Decimal", ())
    if isinstance(value, decimal_type):
        return str(value) if value.is_finite() else _encode(float(value))
    return _encode(value)


def _encode_key(key: Any) -> str:
    return _encode(key) if isinstance(key, str) else _encode({key: 0})[1 : -len(":0}")]


def _encode_values(values: tuple[Any, ...], digits: _Digits) -> str:
    """Return the JSON of a tuple, without its brackets."""
    texts = ""
    for value in values:
        kind = type(value)
        if kind is str:
            text = _quote(value)
        elif kind is int:
            text = repr(value)
        elif digits or kind is float or kind in _PLAIN:
            text = _encode_exactly(value, digits)
        else:
            try:
                text = _encode(value)
            except TypeError:  # perhaps for a Decimal
                text = _encode_exactly(value, digits)
        texts += "," + text if texts else text
    return texts


class _Channel:
    """The pipes to Gale. It takes them over, so that nothing else in the process can disturb them."""

    def __init__(self) -> None:
        self._input = os.dup(0)
        self._output = os.fdopen(os.dup(1), "wb")
        self._unsent: list[str] = []
        self._flush_at = 0.0
        self.compact = False
        os.register_at_fork(after_in_child=self._unsent.clear)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        self._unparsed = bytearray()
        self._commands: deque[dict[str, Any]] = deque()
        self._answers: deque[list[int]] = deque()
        self._digits: _Digits = {}
        self._had_digits = False
        self._decode = json.JSONDecoder(parse_float=self._parse_float).decode

    def send(self, message: dict[str, Any]) -> None:
        self._unsent.append(_encode(message) + _END)
        self.flush()

    def write(self, text: str) -> None:
        """Send some text, perhaps together with what follows."""
        self._unsent.append(text)
        if monotonic() > self._flush_at:
            self.flush()

    def flush(self) -> None:
        text = "".join(self._unsent)
        self._unsent.clear()
        self._output.write(text.encode())
        self._output.flush()
        self._flush_at = monotonic() + _FLUSH_TIME

    def commands(self) -> Iterator[dict[str, Any]]:
        commands = self._commands
        while True:
            while commands:
                yield commands.popleft()
            commands.extend(self._read())

    def tasks(self) -> list[int]:
        while not self._answers:
            for message in self._read():
                if isinstance(message, list):
                    self._answers.append(message)
                else:
                    self._commands.append(message)
        return self._answers.popleft()

    def _read(self) -> list[Any]:
        self.flush()
        chunk = os.read(self._input, 1 << 16)
        if not chunk:
            sys.exit(0)
        self._unparsed += chunk
        last = self._unparsed.rfind(_END.encode(), -len(chunk) - len(_END))
        if last < 0:
            return []
        text = self._unparsed[:last].decode()
        del self._unparsed[: last + len(_END)]
        return self._parse(text)

    def _parse(self, text: str) -> list[Any]:
        """Decode some messages. That is far quicker all at once, but each tuple must have its own digits."""
        if not self._had_digits:
            messages: list[Any] = self._decode(f"[{text.replace(_END, ',')}]")
            if not self._digits:
                return messages
        self._digits, self._had_digits = {}, False
        return [self._parse_with_digits(one) for one in text.split(_END)]

    def _parse_with_digits(self, text: str) -> Any:
        """Decode a message, and add a list with the digits of each of its tuples."""
        head, batch, rest = text.partition(',"tuples":[\n')
        if not batch:
            message, digits = self._decode(text), self._take_digits()
            return {**message, "digits": [digits]} if digits else message
        message = {**self._decode(head + "}"), "tuples": [], "digits": []}
        for row in rest.removesuffix("]}").split(",\n"):
            message["tuples"].append(self._decode(row))
            message["digits"].append(self._take_digits())
        return message

    def _take_digits(self) -> _Digits:
        if not self._digits:
            return _NO_DIGITS
        digits, self._digits, self._had_digits = self._digits, {}, True
        return digits

    def _parse_float(self, text: str) -> float:
        number = float(text)
        # A float keeps 15 digits, but not the zeros at their end. Few numbers need the slow repr to tell.
        if len(text) > 15 or ((text[-1] == "0" or "e" in text) and repr(number) != text):
            self._digits[id(number)] = number, text
        return number


# Under Gale the pipes are taken at import, before the program can print. Elsewhere, as in its tests, they are not.
_channel = _Channel() if "GALE_CHILD" in os.environ and "GALE_PIPES_TAKEN" not in os.environ else None
if _channel:
    os.environ["GALE_PIPES_TAKEN"] = "1"


# What the tuples of one stream and sender share: the source, stream, task and fields, and the position of each field.
_Origin = tuple[str, str, int, list[str], dict[Any, int]]


class Tuple:
    """One input of a bolt. Index it by field name or by position, or unpack it."""

    __slots__ = ("_digits", "_held", "_id", "_positions", "fields", "source", "stream", "task", "values")

    def __init__(self, id: str, origin: _Origin, values: list[Any], digits: _Digits) -> None:
        self.source, self.stream, self.task, self.fields, self._positions = origin
        self.values = values
        self._id = id
        self._digits = digits
        self._held = False

    def __getitem__(self, key: str | int) -> Any:
        positions = self._positions
        if key in positions:
            return self.values[positions[key]]
        if isinstance(key, int):
            return self.values[key]
        raise KeyError(f"asked for field {key!r}, but the fields of {self.source} are {self.fields}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __repr__(self) -> str:
        return f"Tuple({dict(zip(self.fields, self.values))})"

    def decimal(self, key: str | int) -> Decimal | None:
        """Return a field's number with all its digits, for exact arithmetic. A null is None."""
        from decimal import Decimal

        value = self[key]
        if value is None:
            return None
        return Decimal(_float_text(value, self._digits) if type(value) is float else str(value))

    def hold(self) -> Tuple:
        """Keep the tuple open after process returns, until the bolt acks or fails it."""
        self._held = True
        return self


class Component:
    """What spouts and bolts share."""

    conf: dict[str, Any]
    """The topology's params, the component's conf, and Storm's topology.* keys."""
    context: dict[str, Any]
    """The task's place in the topology, under Storm's names, such as taskid and componentid."""
    _channel: _Channel

    def open(self) -> None:
        """Override this to set the task up. conf and context are there by now."""

    def count(self, name: str, n: int = 1) -> None:
        """Add to a counter in the status."""
        self._channel.send({"command": "metrics", "name": name, "params": int(n)})

    def gauge(self, name: str, value: float) -> None:
        """Set a gauge in the status."""
        self._channel.send({"command": "metrics", "name": name, "params": float(value)})

    def run(self) -> None:
        """Serve Gale until it stops the task."""
        self._channel = _channel or _Channel()
        commands = self._channel.commands()
        handshake = next(commands)
        self.conf, self.context = handshake["conf"], handshake["context"]
        self._channel.compact = handshake.get("compact", False)
        self._channel.send({"pid": os.getpid(), "flush": self._needs_flush(), "compact": self._channel.compact})
        try:
            self.open()
            self._serve(commands)
        finally:
            self._channel.flush()

    def _needs_flush(self) -> bool:
        return False

    def _serve(self, commands: Iterator[dict[str, Any]]) -> None:
        raise NotImplementedError

    def _emit(self, members: str, stream: str | None, task: int | None, need_tasks: bool) -> list[int]:
        """members is the JSON of the message's other keys."""
        if stream is not None:
            members += f',"stream":{_encode(stream)}'
        if task is not None:
            members += f',"task":{_encode(task)}'
        elif need_tasks:
            self._channel.write(f'{{"command":"emit",{members}}}{_END}')
            return self._channel.tasks()
        self._channel.write(f'{{"command":"emit","need_task_ids":false,{members}}}{_END}')
        return [task] if need_tasks and task is not None else []

    def _report(self) -> None:
        self._channel.send({"command": "error", "msg": traceback.format_exc()})


class Bolt(Component):
    """A bolt. Override process, and call run."""

    _current: Tuple | None = None

    def process(self, tup: Tuple) -> None:
        """Handle one tuple. Emits are anchored to it. Returning acks it, and an exception fails it."""
        raise NotImplementedError

    def tick(self) -> None:
        """Called at the bolt's tick interval."""

    def flush(self) -> None:
        """Called when nothing should wait for a fuller batch, as when the input has ended."""

    def emit(
        self,
        *values: Any,
        stream: str | None = None,
        anchors: Iterable[Tuple] | None = None,
        task: int | None = None,
        need_tasks: bool = False,
    ) -> list[int]:
        """Emit a value for each field. With need_tasks, return the ids of the tasks that get them."""
        current, channel = self._current, self._channel
        if current and anchors is None and stream is None and task is None and not need_tasks and channel.compact:
            channel.write(f"\x1e[{current._id},[{_encode_values(values, current._digits)}]]\n")
            return []
        ids, digits = (f'"{current._id}"', current._digits) if current else ("", _NO_DIGITS)
        if anchors is not None:
            anchors = list(anchors)
            ids = ",".join([f'"{tup._id}"' for tup in anchors])
            if others := [tup._digits for tup in anchors if tup._digits and tup is not current]:
                digits = {key: entry for each in (digits, *others) for key, entry in each.items()}
        return self._emit(f'"anchors":[{ids}],"tuple":[{_encode_values(values, digits)}]', stream, task, need_tasks)

    def ack(self, tup: Tuple) -> None:
        """Say that the bolt is done with a held tuple."""
        self._settle("ack", tup)

    def fail(self, tup: Tuple) -> None:
        """Have a tuple replayed."""
        self._settle("fail", tup)

    def _needs_flush(self) -> bool:
        return getattr(self.flush, "__func__", None) is not Bolt.flush

    def _settle(self, command: str, tup: Tuple) -> None:
        if tup is self._current:
            self._current = None
        self._channel.send({"command": command, "id": tup._id})

    def _serve(self, commands: Iterator[dict[str, Any]]) -> None:
        fields, channel = self.context["source->stream->fields"], self._channel
        positions = {
            source: {stream: {name: i for i, name in enumerate(names)} for stream, names in streams.items()}
            for source, streams in fields.items()
        }
        short_ack = channel.compact and getattr(self.ack, "__func__", None) is Bolt.ack
        for message in commands:
            source, stream = message["comp"], message["stream"]
            if stream == "__heartbeat":
                self._beat(message.get("flush", False))
                continue
            if stream == "__tick":
                channel.flush()  # tick may block
                self.tick()
                continue
            origin = source, stream, message["task"], fields[source][stream], positions[source][stream]
            rows = message.get("tuples") or [message["tuple"]]
            ids = map(repr, count(int(message["id"])))
            for id, values, digits in zip(ids, rows, message.get("digits", repeat(_NO_DIGITS))):
                tup = self._current = Tuple(id, origin, values, digits)
                try:
                    self.process(tup)
                except Exception:
                    self._report()
                    if self._current and not tup._held:
                        self.fail(tup)
                if self._current and not tup._held:
                    if short_ack:
                        channel.write(f"\x1e[{id}]\n")
                    else:
                        self.ack(tup)
                self._current = None

    def _beat(self, flush: bool) -> None:
        if flush:
            self._channel.flush()  # flush may block
            self.flush()
        self._channel.send({"command": "sync"})


class Spout(Component):
    """A spout. Override next, and call run."""

    _emitted = _ended = False

    def next(self) -> None:
        """Emit the next record, or a few. With nothing to emit, return at once."""
        raise NotImplementedError

    def ack(self, id: Any) -> None:
        """Called when a tuple that was given an id is fully processed, or stored as a dead letter."""

    def fail(self, id: Any) -> None:
        """Override this to replay for yourself: emit the tuple again, with the same id."""

    def activate(self) -> None:
        """Called when calls to next begin."""

    def deactivate(self) -> None:
        """Called when calls to next pause."""

    def end(self) -> None:
        """Say, in next, that the input is over."""
        self._ended = True
        self._channel.write(f'{{"command":"end"}}{_END}')

    def emit(
        self,
        *values: Any,
        id: Any = None,
        stream: str | None = None,
        task: int | None = None,
        need_tasks: bool = False,
    ) -> list[int]:
        """Emit a value for each field. With need_tasks, return the ids of the tasks that get them."""
        self._emitted = True
        replay = _WORDS[type(self).fail is Spout.fail]
        id_text = _encode_exactly(id, _NO_DIGITS) if type(id) in _PLAIN else _encode(id)
        members = f'"id":{id_text},"replay":{replay},"tuple":[{_encode_values(values, _NO_DIGITS)}]'
        return self._emit(members, stream, task, need_tasks)

    def _serve(self, commands: Iterator[dict[str, Any]]) -> None:
        for message in commands:
            command = message["command"]
            if command in ("ack", "fail"):
                getattr(self, command)(message["id"])
            elif command == "next":
                self._take_turns(message.get("turns", 1))
            else:
                getattr(self, command)()
            self._channel.send({"command": "sync"})

    def _take_turns(self, turns: int) -> None:
        deadline = monotonic() + _TURNS_TIME
        for _ in range(turns):
            self._channel.flush()  # next may block
            self._emitted = False
            self.next()
            if self._ended or not self._emitted or monotonic() > deadline:
                return

"""Which commands an MTA may send when, and where each leads.

The protocol has no RFC. The order is that of Sendmail's libmilter/engine.c, loosened in two ways: any
step may have been negotiated away, and Sendmail need not abort one message before it begins the next.
"""

from enum import IntEnum, auto

from milterd.milter import wire


class State(IntEnum):
    NEW = auto()  # before the negotiation
    IDLE = auto()  # between messages
    HEAD = auto()  # in a message's envelope or headers
    BODY = auto()
    ENDED = auto()  # by QUIT or by a mistake. It is never left


_AT_ANY_TIME = {
    wire.CONNECT: State.IDLE,
    wire.HELO: State.IDLE,
    wire.MAIL: State.HEAD,
    wire.BODY: State.BODY,
    wire.END_OF_MESSAGE: State.IDLE,
    wire.ABORT: State.IDLE,
    wire.QUIT_NEW_CONNECTION: State.IDLE,
    wire.QUIT: State.ENDED,
}
_BEFORE_THE_BODY = dict.fromkeys((wire.RCPT, wire.DATA, wire.HEADER, wire.END_OF_HEADERS), State.HEAD)


def _staying(state: State) -> dict[int, State]:
    return {wire.MACROS: state, wire.UNKNOWN: state}


TRANSITIONS: dict[State, dict[int, State]] = {
    State.NEW: {wire.NEGOTIATE: State.IDLE},
    State.IDLE: _AT_ANY_TIME | _BEFORE_THE_BODY | _staying(State.IDLE),
    State.HEAD: _AT_ANY_TIME | _BEFORE_THE_BODY | _staying(State.HEAD),
    State.BODY: _AT_ANY_TIME | _staying(State.BODY),
    State.ENDED: {},
}


def out_of_turn(state: State, command: int) -> wire.ProtocolError:
    if state is State.NEW:
        return wire.ProtocolError("the peer did not begin with a negotiation")
    if command in wire.STEPS:
        return wire.ProtocolError(f"the command {chr(command)} came out of turn")
    return wire.ProtocolError(f"unexpected command {command:#04x}")

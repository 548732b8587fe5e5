"""What a test has asked to go wrong."""

import threading
import time
from dataclasses import dataclass, field

from .messages import Json, Reply, Request, error


@dataclass
class Fault:
    method: str
    suffix: str
    times: int
    action: Json
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    goes_on: bool = False

    def matches(self, request: Request) -> bool:
        is_method = self.method in ("*", request.method)
        return self.times > 0 and is_method and request.path.endswith(self.suffix)

    def cuts(self, moment: str) -> bool:
        """Whether the connection ends `before` or `after` the effect. A hold waits here."""
        if self.action == {"kind": "hold", "moment": moment}:
            self.reached.set()
            self.released.wait()
            return not self.goes_on
        return moment == "after" and self.action["kind"] == "lose"

    def reply(self) -> Reply | None:
        """What to answer instead of performing the request."""
        match self.action:
            case {"kind": "status", "status": status}:
                return error(status, "Server Error")
            case {"kind": "reply", "status": status, "body": body}:
                return Reply(status, body)
            case {"kind": "primary", "seconds": seconds}:
                reply = error(403, "API rate limit exceeded for installation.")
                reply.headers["x-ratelimit-remaining"] = "0"
                reply.headers["x-ratelimit-reset"] = str(int(time.time()) + seconds)
                return reply
            case {"kind": "secondary", "status": status, "seconds": seconds}:
                reply = error(status, "You have exceeded a secondary rate limit.")
                if seconds is not None:
                    reply.headers["retry-after"] = str(seconds)
                return reply
        return None


NO_FAULT = Fault("*", "", 0, {"kind": "none"})

"""Running jobs on their way from one session to another, in this process or the next."""

import os
from collections.abc import Iterator

from msgspec import Struct, field

Slot = int  # a place in `Parcel.descriptors`


class PackedCommand(Struct):
    pid: int
    owner: int  # the Tiller process that started it, whose id is in its mark
    status: int | None  # if it has exited, and only its children run
    report: Slot | None
    output: Slot | None
    free: bool


class PackedOutput(Struct):
    text: str  # masked
    unread_lines: int
    unvetted_lines: int


class PackedJob(Struct):
    number: int
    command: str
    folder: str
    began: float
    child: PackedCommand
    output: PackedOutput
    grant: tuple[bool, bool] | None  # strict, and with the network
    shell: bool
    plain_shell: bool
    private: bool
    wakes: bool
    kept_in: tuple[str, int] | None  # a file, and how much of it has been read
    log: tuple[str, int] | None


class PackedDoor(Struct):
    listener: Slot
    is_inside: bool
    server: tuple[int, str, int, bool, str]  # a `TcpSocket`


class PackedSandbox(Struct):
    network: list[Slot]
    doors: list[PackedDoor]
    answers: list[tuple[int, bool]]  # the user's, about ports
    shielded: list[str]


class Parcel(Struct):
    """It has a reaper of its own. So if it is dropped, or its holder dies, its jobs are stopped."""

    jobs: list[PackedJob] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)  # -1 once taken
    lifeline: Slot | None = None
    sandbox: PackedSandbox | None = None
    scratch: str | None = None
    waits_at: str | None = None  # the socket that has the descriptors, if another process does

    def put(self, descriptor: int) -> Slot:
        self.descriptors.append(descriptor)
        return len(self.descriptors) - 1

    def take(self, slot: Slot) -> int:
        descriptor, self.descriptors[slot] = self.descriptors[slot], -1
        os.set_inheritable(descriptor, False)
        return descriptor

    def held(self) -> Iterator[int]:
        return (each for each in self.descriptors if each >= 0)

    def drop(self) -> None:
        """Whatever has not been taken."""
        held, self.descriptors, self.jobs = list(self.held()), [], []
        for descriptor in held:
            os.close(descriptor)

"""Packing a session's running jobs into a parcel, and taking them up in another."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from engine.process.lifeline import Lifeline
from engine.tools.jobs.job import Job, Shell
from engine.tools.jobs.parcel import PackedJob, Parcel
from engine.tools.jobs.scrollback import Scrollback
from engine.tools.jobs.tail import Tail
from engine.tools.sandbox.layout import Grant
from engine.tools.tool import Context


def pack(context: Context) -> Parcel | None:
    """They are no longer this session's. None if none runs."""
    if not (jobs := context.jobs.give_up()):
        return None
    parcel, keeper = Parcel(), Lifeline()
    parcel.jobs = [_packed(job, parcel, keeper) for job in jobs]
    if (lifeline := keeper.give_up()) is not None:
        parcel.lifeline = parcel.put(lifeline)
    context.sandbox.pack(parcel)
    return parcel


def unpack(parcel: Parcel, context: Context) -> asyncio.Task[None]:
    """They are this session's at once. The task ends when their sandbox stands again."""
    jobs = [_unpacked(each, parcel, context) for each in parcel.jobs]
    if parcel.lifeline is not None:  # This session's reaper knows of them by now.
        with suppress(BrokenPipeError), open(parcel.take(parcel.lifeline), "w") as keeper:
            keeper.writelines(f"free {job.child.pid}\n" for job in jobs)
    for packed, job in zip(parcel.jobs, jobs, strict=True):
        context.jobs.add(job, packed.number)
    standing = context.sandbox.unpack(parcel, {j.child: j.grant for j in jobs if j.grant})

    async def settle_in() -> None:
        try:
            await standing
            await asyncio.to_thread(context.masker.look, [job.folder for job in jobs])
        finally:
            parcel.drop()

    return asyncio.create_task(settle_in())


def _packed(job: Job, parcel: Parcel, keeper: Lifeline) -> PackedJob:
    return PackedJob(
        number=job.number,
        command=job.command,
        folder=os.fspath(job.folder),
        began=job.began,
        child=job.child.pack(parcel, keeper),
        output=job.scrollback.pack(),
        grant=(job.grant.strict, job.grant.network) if job.grant else None,
        shell=isinstance(job, Shell),
        plain_shell=isinstance(job, Shell) and job.plain,
        private=job.private,
        wakes=job.wakes,
        kept_in=(str(job.kept_in.path), job.kept_in.read) if job.kept_in else None,
        log=(str(job.log.path), job.log.read) if job.log else None,
    )


def _unpacked(packed: PackedJob, parcel: Parcel, context: Context) -> Job:
    scrollback = Scrollback(context.masker)
    scrollback.unpack(packed.output)
    child = context.processes.unpack(packed.child, parcel, scrollback.feed)
    grant = Grant(*packed.grant) if packed.grant else None
    job = (Shell if packed.shell else Job)(packed.command, child, scrollback, grant)
    job.folder, job.began = Path(packed.folder), packed.began
    job.private, job.wakes = packed.private, packed.wakes
    job.kept_in, job.log = (
        Tail(Path(each[0]), each[1]) if each else None for each in (packed.kept_in, packed.log)
    )
    if isinstance(job, Shell):
        job.plain = packed.plain_shell
    return job

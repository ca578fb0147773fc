"""python-ndn on an ndnseal forwarder. `.ci/python-ndn` runs this with the path of `ndnseal`.

As a consumer it fetches a per-segment Ed25519 publication and checks every signature with its own
code. As a producer it then serves those packets, to itself and to `ndnseal get`.
It also publishes an object of its own for `ndnseal get`, and is served from the cache.
"""

import asyncio
import base64
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

from ndn.app import NDNApp as FirstApp
from ndn.app_support.security_v2 import parse_certificate
from ndn.app_support.segment_fetcher import segment_fetcher
from ndn.appv2 import NDNApp, pass_all
from ndn.encoding import Component, MetaInfo, Name, make_data, parse_data
from ndn.security import Ed25519Signer, KeychainDigest
from ndn.security.validator.known_key_validator import Ed25519Checker
from ndn.transport.stream_face import UnixFace

NDNSEAL = sys.argv[1]
PREFIX = "/lab/file"
CONTENT = random.Random(1).randbytes(300_000)


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}")


def run(line: str) -> None:
    subprocess.run([NDNSEAL, *line.split()], check=True, stdout=subprocess.DEVNULL, timeout=60)


@contextlib.contextmanager
def serving(line: str) -> Iterator[None]:
    with subprocess.Popen([NDNSEAL, *line.split()], stdout=subprocess.PIPE) as process:
        try:
            if process.stdout is None or not process.stdout.readline().startswith(b"ready"):
                sys.exit(f"FAILED: ndnseal {line} did not start")
            yield
        finally:
            process.terminate()


@contextlib.asynccontextmanager
async def connected() -> AsyncIterator[Any]:
    app, started = NDNApp(face=UnixFace("socket")), asyncio.Event()

    async def start() -> None:
        started.set()

    loop = asyncio.create_task(app.main_loop(start()))
    await started.wait()
    try:
        yield app
    finally:
        app.shutdown()
        await loop


async def fetch(app: Any, name: Any, **selectors: bool) -> bytes:
    _, _, context = await app.express(name, pass_all, **selectors)
    return bytes(context["raw_packet"])


async def fetch_segments(app: Any) -> list[bytes]:
    metadata = await fetch(app, f"{PREFIX}/32=metadata", can_be_prefix=True, must_be_fresh=True)
    version = Name.from_bytes(parse_data(metadata)[2])
    first = await fetch(app, [*version, Component.from_segment(0)])
    last = Component.to_number(parse_data(first)[1].final_block_id)
    rest = (fetch(app, [*version, Component.from_segment(i)]) for i in range(1, last + 1))
    return [first, *await asyncio.gather(*rest)]


def unarmored(path: str) -> bytes:
    lines = Path(path).read_text().split("-----")[2].splitlines()
    return base64.b64decode("".join(line for line in lines if ":" not in line))


async def is_signed(packet: bytes) -> bool:
    certificate = parse_certificate(unarmored("lab.cert"))
    check = Ed25519Checker.from_key(certificate.name[:-2], bytes(certificate.content))
    name, _, _, signature = parse_data(packet)
    return bool(await check(name, signature))


async def consume() -> list[bytes]:
    async with connected() as app:
        segments = await fetch_segments(app)
        metadata = await fetch(app, f"{PREFIX}/32=metadata", can_be_prefix=True)
        manifest = await fetch(app, f"{PREFIX}/32=root/v=1/seg=0")
    content = b"".join(parse_data(segment)[2] for segment in segments)
    require(content == CONTENT, "python-ndn fetches our publication")
    verdicts = [await is_signed(packet) for packet in [manifest, *segments]]
    require(all(verdicts), f"it verifies the manifest and all {len(segments)} segments")
    forged = bytearray(segments[0])
    forged[1000] ^= 1
    require(not await is_signed(bytes(forged)), "it refuses a segment with one bit flipped")
    return [metadata, manifest, *segments]


def handler_for(packets: list[bytes]) -> Callable[..., None]:
    def answer(name: Any, _parameters: Any, reply: Callable[[bytes], bool], _context: Any) -> None:
        for packet in packets:
            if Name.is_prefix(name, parse_data(packet)[0]):
                reply(packet)
                return

    return answer


async def produce(packets: list[bytes]) -> None:
    async with connected() as producer, connected() as consumer:
        producer.attach_handler(PREFIX, handler_for(packets))
        require(await producer.register(PREFIX), "python-ndn registers a prefix")
        require(await fetch_segments(consumer) == packets[2:], "it serves another python-ndn")
        await asyncio.to_thread(run, f"get {PREFIX} --trust lab.cert -o copy")
        require(Path("copy").read_bytes() == CONTENT, "it serves ndnseal get")
        require(await producer.unregister(PREFIX), "it unregisters the prefix")


async def publish_object() -> None:
    signer = Ed25519Signer(parse_certificate(unarmored("lab.cert")).name, unarmored("lab.key"))
    pieces = [CONTENT[at : at + 8000] for at in range(0, len(CONTENT), 8000)]
    meta = MetaInfo(freshness_period=4000, final_block_id=Component.from_segment(len(pieces) - 1))
    packets = [
        bytes(make_data(f"/lab/object/v=5/seg={index}", meta, piece, signer))
        for index, piece in enumerate(pieces)
    ]
    async with connected() as producer:
        producer.attach_handler("/lab/object", handler_for(packets))
        await producer.register("/lab/object")
        await asyncio.to_thread(run, "get /lab/object --trust lab.cert")
    require(Path("object").read_bytes() == CONTENT, "ndnseal get verifies python-ndn's own object")


def fetch_with_its_fetcher() -> None:
    app, parts = FirstApp(face=UnixFace("socket"), keychain=KeychainDigest()), []

    async def fetch_all() -> None:
        parts.extend([bytes(part) async for part in segment_fetcher(app, PREFIX)])
        app.shutdown()

    app.run_forever(fetch_all())
    require(b"".join(parts) == CONTENT, "its default fetcher gets our publication")


def cache_hits() -> int:
    status = subprocess.check_output([NDNSEAL, "status", "--json"], timeout=60)
    return int(json.loads(status)["counters"]["cache_hits"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(HOME=folder, NDN_CLIENT_TRANSPORT=f"unix://{folder}/socket")
        Path("file").write_bytes(CONTENT)
        run("key new /lab --alg ed25519 --out lab")
        run(f"sign file --name {PREFIX} --key lab.key --version 1 --scheme per-segment")
        # With no cache, each answer has to come from the producer of the moment.
        with serving(f"forward --listen unix://{folder}/socket --cache-size 0"):
            with serving("put file"):
                packets = asyncio.run(asyncio.wait_for(consume(), 60))
            asyncio.run(asyncio.wait_for(produce(packets), 60))

        run(f"sign file --name {PREFIX} --key lab.key --version 2 --freshness-period 10m")
        with serving(f"forward --listen unix://{folder}/socket --trust lab.cert"):
            asyncio.run(asyncio.wait_for(publish_object(), 60))
            with serving("put file"):
                fetch_with_its_fetcher()
                before = cache_hits()
                fetch_with_its_fetcher()
            require(cache_hits() - before >= len(CONTENT) // 8192, "the cache serves it next time")


if __name__ == "__main__":
    main()

"""Messages of one recording, which may be split over several MCAP files."""

import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mcap.reader import make_reader
from mcap.records import Message, Schema
from mcap.stream_reader import CRCValidationError
from mcap_protobuf.decoder import DecoderFactory as ProtobufDecoders
from mcap_ros2.decoder import DecoderFactory as Ros2Decoders

from pipeline.findings import Unreadable
from pipeline.sources.mcap.messages import stamp_of

_MAGIC = b"\x89MCAP0\r\n"


@dataclass
class Entry:
    topic: str
    message: Message
    decode: Callable[[bytes], Any]

    @cached_property
    def content(self) -> Any:
        return self.decode(self.message.data)

    def time(self, clock: str) -> int:
        """Nanoseconds. A message with no clock of its own goes by its publish time."""
        if clock == "message" and (stamp := stamp_of(self.content)) is not None:
            return stamp
        return self.message.log_time if clock == "log_time" else self.message.publish_time


class Log:
    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self.types: dict[str, str] = {}  # The last part of each topic's schema name.
        self.metadata: dict[str, dict[str, str]] = {}
        self.attachments: list[str] = []
        self.spoken: set[str] = set()  # The topics that have messages, or may have.
        for path in files:
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - len(_MAGIC)))
                if file.read() != _MAGIC or path.stat().st_size <= len(_MAGIC):
                    problem = (
                        "The recording has no footer: it was cut off, or is still being written."
                    )
                    remedy = "Copy it again, or save its whole chunks with `mcap recover`."
                    raise Unreadable("file-truncated", problem, remedy, path.name)
                file.seek(0)
                self._survey(make_reader(file))

    def _survey(self, reader: Any) -> None:
        summary = reader.get_summary()
        if summary and summary.channels:
            channels = [(summary.schemas.get(c.schema_id), c) for c in summary.channels.values()]
        else:
            seen = reader.iter_messages(log_time_order=False)
            channels = list({channel.id: (schema, channel) for schema, channel, _ in seen}.values())
        counts = summary.statistics.channel_message_counts if summary and summary.statistics else {}
        for schema, channel in channels:
            if not counts or counts.get(channel.id):
                self.spoken.add(channel.topic)
            self.types[channel.topic] = (
                schema.name.replace(".", "/").split("/")[-1] if schema else ""
            )
        for record in reader.iter_metadata():
            self.metadata.setdefault(record.name, {}).update(record.metadata)
        attachments = summary.attachment_indexes if summary else reader.iter_attachments()
        self.attachments += [attachment.name for attachment in attachments]

    def has_own_clock(self, topic: str) -> bool:
        """Many publishers leave every stamp at zero. A simulator's only starts there."""
        return any(stamp_of(entry.content) for entry in itertools.islice(self.entries([topic]), 10))

    def entries(self, topics: Collection[str]) -> Iterator[Entry]:
        for path in self._files:
            factories = (Ros2Decoders(), ProtobufDecoders())
            decoders: dict[int, Callable[[bytes], Any]] = {}
            with path.open("rb") as file:
                reader = make_reader(file, validate_crcs=True)
                summary = reader.get_summary()
                # Without an index, sorting by time would hold the whole file in memory.
                is_indexed = bool(summary and summary.chunk_indexes)
                try:
                    for schema, channel, message in reader.iter_messages(
                        topics, log_time_order=is_indexed
                    ):
                        if channel.id not in decoders:
                            decoders[channel.id] = _decoder(
                                factories, channel.topic, channel.message_encoding, schema
                            )
                        yield Entry(channel.topic, message, decoders[channel.id])
                except CRCValidationError:
                    problem = "A chunk of the recording fails its checksum."
                    raise Unreadable(
                        "checksum", problem, "Copy it again, or exclude it.", path.name
                    ) from None


def _decoder(
    factories: Any, topic: str, encoding: str, schema: Schema | None
) -> Callable[[bytes], Any]:
    for factory in factories:
        if decode := factory.decoder_for(encoding, schema):
            return decode  # type: ignore[no-any-return]
    problem = f"{topic} is encoded as {encoding}; robomill reads ROS 2 (cdr, ros2msg) and protobuf."
    raise Unreadable("unknown-codec", problem, "Convert the recording, or choose other topics.")

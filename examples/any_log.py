"""Count each record of a log exactly once, through a crash. It needs no broker.

The log is two lists of packed binary readings. With Kafka, `streamscale.kafka.Consumer` does
what `read` does here.
"""

import random
import statistics
import struct
import tempfile

import streamscale as ss
from streamscale.kafka import Processor, Record

READING = struct.Struct("<dd")

chance = random.Random(0)
readings = [(chance.gauss(21, 3), chance.gauss(101_325, 800)) for _ in range(10_000)]
log = {partition: [READING.pack(*r) for r in readings[partition::2]] for partition in (0, 1)}


def decode(value):
    celsius, pascals = READING.unpack(value)
    return {"celsius": celsius, "pascals": pascals}


def read(state_dir, crash_at=None):
    with Processor(ss.StandardScaler(), state_dir, decoder=decode, batch_size=700) as processor:
        for partition, values in log.items():
            first = processor.start(partition) or 0
            print(f"partition {partition}: reading from offset {first}")
            for offset in range(first, len(values)):
                if (partition, offset) == crash_at:
                    raise ConnectionError("the log went away")
                processor.add(Record(partition, offset, values[offset]))
    return processor.result()


with tempfile.TemporaryDirectory() as folder:
    try:
        read(folder, crash_at=(1, 3_000))
    except ConnectionError as error:
        print(f"crashed: {error}")
    scaler = read(folder)

print(scaler.summary())
assert scaler.n_samples_seen_.tolist() == [10_000, 10_000]
assert abs(scaler.mean_[0] - statistics.fmean(celsius for celsius, _ in readings)) < 1e-12

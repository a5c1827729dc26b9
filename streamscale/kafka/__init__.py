"""Learning, training and serving on Kafka, or on any other log with partitions and offsets."""

from streamscale.kafka.consumer import Consumer
from streamscale.kafka.processor import Processor
from streamscale.kafka.records import Record

__all__ = ["Consumer", "Processor", "Record"]

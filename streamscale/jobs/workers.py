"""Where the files of a job are worked on: here, or on a cluster that has the same two methods."""

from collections.abc import Callable, Iterator, Sequence

from streamscale import threads
from streamscale.files.locations.data_file import DataFile
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import tap
from streamscale.jobs.bad_times import learn_in_time
from streamscale.steps.transformer import Transformer

# Larger files may unpack to so many rows that two at once would take too much memory.
_SMALL_BYTES = 1 << 20


class Workers:
    """This process, which learns one file after another."""

    is_remote = False

    def learn(self, scaler: Transformer, reader: Reader, progress: bool) -> Transformer:
        """Return a scaler that has also learned the reader's rows. It may be the same object."""
        with tracked(reader, "Fitting", progress) as parts:
            for part in parts:
                with part.locating_errors():
                    learn_in_time(part, reader.choice.schema.time, scaler.partial_fit)
                    if tap.is_watched():
                        tap.offer([part.chunk])
        return scaler

    def map(self, work: Callable[[DataFile], int], files: Sequence[DataFile]) -> Iterator[int]:
        """Yield the result for each file, in order. `work` can be pickled."""
        if any((file.size or 0) > _SMALL_BYTES for file in files):
            return map(work, files)  # Such a file has threads of its own.
        # One small file is worked on while the other waits for the disk.
        return threads.run_in_pairs(work, files)

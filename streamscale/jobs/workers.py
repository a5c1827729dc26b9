"""Where the files of a job are worked on: here, or on a cluster that has the same two methods."""

from collections.abc import Callable, Iterator, Sequence

from streamscale.files.locations.data_file import DataFile
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import tap
from streamscale.jobs.bad_times import learn_in_time
from streamscale.steps.transformer import Transformer


class Workers:
    """This process, which takes one file after another."""

    is_remote = False

    def learn(self, scaler: Transformer, reader: Reader, progress: bool) -> Transformer:
        """Return a scaler that has also learned the reader's rows. It may be the same object."""
        with tracked(reader, "Fitting", progress) as parts:
            for part in parts:
                with part.locating_errors():
                    learn_in_time(part, reader.choice.schema.time, scaler.partial_fit)
                    tap.offer(one.chunk for one in [part])
        return scaler

    def map(self, work: Callable[[DataFile], int], files: Sequence[DataFile]) -> Iterator[int]:
        """Yield the result for each file, in order. `work` can be pickled."""
        return map(work, files)

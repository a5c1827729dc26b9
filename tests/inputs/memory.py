import tracemalloc


def peak_bytes(work, data):
    work(data)  # Compiling allocates too.
    tracemalloc.start()
    try:
        work(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

"""Fit a scaler on a Dask frame, on a cluster of two processes, and write the frame scaled.

Needs the dask extra. Writes scaler.json and the folder scaled/ to the working folder.
"""

from pathlib import Path

import dask.dataframe as dd
from dask.distributed import Client

import streamscale as ss
from streamscale.dask import fit, transform

DATA = Path(__file__).parent / "data" / "breast_cancer.csv"


def main():
    frame = dd.read_csv(DATA, blocksize="20kB", assume_missing=True)
    features = [name for name in frame.columns if name != "diagnosis"]

    scaler = fit(ss.StandardScaler(columns=features), frame)
    scaler.freeze().save("scaler.json")
    print(f"learned {frame.npartitions} partitions")
    print(scaler.summary().head())

    transform(scaler, frame).to_parquet("scaled")
    scaled = dd.read_parquet("scaled")[features[:3]].compute()
    print(f"\n{scaled.describe().round(2)}")


# Each worker process imports this file, and must not start a cluster of its own.
if __name__ == "__main__":
    # For a cluster that is already running, pass only its scheduler's address.
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        main()

"""Find odd readings in a stream of sensors, each judged by its own device's recent past.

The data is synthetic: three devices report a temperature at uneven times, around levels that differ
and move. Saves a picture in the current folder. Needs matplotlib.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter

import streamscale as ss

THRESHOLD = 5
DEVICES = {"freezer": (-18, 0.2), "office": (21, 0.4), "boiler": (70, 2.0)}  # Level and noise.

random, parts = np.random.default_rng(0), []
for device, (level, noise) in DEVICES.items():
    hours = np.sort(random.uniform(0, 48, 1500))
    is_fault = np.isin(np.arange(1500), random.choice(np.arange(100, 1500, 100), 3, replace=False))
    daily = 6 * np.sin(2 * np.pi * hours / 24)
    # A fault jumps toward the middle, so no fixed limit on its value would catch it.
    celsius = level + noise * (daily + random.normal(size=1500) - 11 * np.sign(daily) * is_fault)
    ts = pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, unit="h")
    parts.append(pd.DataFrame({"device": device, "ts": ts, "celsius": celsius, "fault": is_fault}))
readings = pd.concat(parts).sort_values("ts", ignore_index=True)

recent = ss.StandardScaler(halflife="30min", time="ts")
scaler = ss.GroupedScaler(recent, by="device", expire="7d", columns=["celsius"])
# With closed="left", an odd reading does not widen the spread that it is measured by.
chunks = (readings[start : start + 500] for start in range(0, len(readings), 500))
scaled = pd.concat(scaler.learn_transform(chunk, closed="left", min_periods=30) for chunk in chunks)
readings["z"] = scaled["celsius"]

by_all_rows = ss.GroupedScaler(by="device", columns=["celsius"]).fit_transform(readings)["celsius"]
for name, z in [("its recent past", readings["z"]), ("all of its rows", by_all_rows)]:
    alarms = readings["fault"][z.abs() > THRESHOLD]
    print(
        f"Each device by {name}: {alarms.sum()} of {readings['fault'].sum()} faults found, "
        f"and {(~alarms).sum()} false alarms"
    )

figure, axes = plt.subplots(len(DEVICES), 2, figsize=(10, 5.5), sharex=True, layout="constrained")
for device, (raw, scores) in zip(DEVICES, axes, strict=True):
    own = readings[readings["device"] == device]
    alarms = own[own["z"].abs() > THRESHOLD]
    scores.axhspan(-THRESHOLD, THRESHOLD, color="0.92", label=f"within ±{THRESHOLD}")
    for ax, name in [(raw, "celsius"), (scores, "z")]:
        ax.plot(own["ts"], own[name], ".", markersize=2)
        ax.plot(alarms["ts"], alarms[name], "o", color="tab:red", fillstyle="none", label="alarm")
    raw.set_ylabel(f"{device} (°C)")
    scores.set(ylabel="z-score", ylim=(-13, 13))
axes[0, 0].set_title("Readings: no fixed limit separates the faults")
axes[0, 1].set_title("Each scaled by its device's past (half-life 30 min)")
axes[0, 0].set_xticks(pd.date_range("2024-03-01", periods=4, freq="12h"))
axes[0, 0].xaxis.set_major_formatter(DateFormatter("%a %H:%M"))
figure.legend(*scores.get_legend_handles_labels(), loc="outside lower right", ncols=2)
figure.savefig("sensor-anomalies.png", dpi=90)
print("Saved sensor-anomalies.png")

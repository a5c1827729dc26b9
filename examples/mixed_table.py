"""Learn a mixed table in one pass: skewed money, categories, and a sensor on several machines.

The table is synthetic: this script makes it up from a seed. Writes prep.json to the working folder.
"""

import numpy as np
import pandas as pd

import streamscale as ss

USUAL_HEAT = pd.Series({"press": 40.0, "lathe": 65.0, "kiln": 900.0})


def chunk(seed, rows=5_000):
    """Return made-up jobs. One fails more often if it is dear, of steel, or hot for its machine."""
    random = np.random.default_rng(seed)
    machine = random.choice(USUAL_HEAT.index, rows)
    material = random.choice(["steel", "brass", "zinc"], rows, p=[0.5, 0.4, 0.1])
    hot, dear = random.normal(size=(2, rows))
    risk = 2 * hot + dear + 2 * (material == "steel") - 1
    return pd.DataFrame(
        {
            "job": [f"J{seed}-{row}" for row in range(rows)],
            "machine": machine,
            "heat": USUAL_HEAT[machine].to_numpy() * (1 + 0.05 * hot),
            "price": np.exp(5 + 1.5 * dear).round(2),
            "material": material,
            "failed": random.logistic(size=rows) < risk,
        }
    )


steps = [ss.PowerTransformer(columns=["price"]), ss.GroupedScaler(by="machine", columns=["heat"])]
prep = ss.Preprocessor(steps, exclude=["failed"])
for seed in range(10):
    prep.partial_fit(chunk(seed))
prep.freeze().save("prep.json")
print("The data is synthetic.\n")
print(prep.summary().to_string(), prep.transform(chunk(99, 3)).to_string(), sep="\n\n", end="\n\n")

test = chunk(99)
for name, scaler, columns in [
    ("the numbers, standardised", ss.StandardScaler(), ["heat", "price"]),
    ("the whole table, prepared", prep, ["machine", "heat", "price", "material"]),
]:
    model = ss.ScaledClassifier(scaler)
    for rows in map(chunk, range(10)):
        model.partial_fit(rows[columns], rows["failed"])
    print(f"Accuracy on {name}: {model.score(test, test['failed']):.3f}")

# A few degrees are nothing beside the kiln's heat, and a lot for the press.
test.loc[test["machine"] == "press", "heat"] += 5
print("\nDrifted:", prep.drift(test).query("drifted").index.tolist())

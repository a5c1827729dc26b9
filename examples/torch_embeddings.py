"""Train a network with embeddings on a Parquet folder, and serve it with the preprocessing in ONNX.

The data is synthetic: this script makes it up from a seed. It needs onnxruntime and the extras
torch and onnx, and writes clicks/ and prep.onnx to the working folder.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
from torch import nn

import streamscale as ss
from streamscale.export import to_onnx
from streamscale.torch import BatchDataset


def visits(seed, rows=20_000):
    """Return made-up visits. Some sites sell dear goods and others cheap ones."""
    random = np.random.default_rng(seed)
    site, dear, stay = random.integers(40, size=rows), *random.normal(size=(2, rows))
    device = random.choice(["phone", "tablet", "desktop"], rows)
    appeal = 3 * np.cos(site) * dear + stay + (device == "phone")
    return pd.DataFrame(
        {
            "site": [f"site{number}" for number in site],
            "price": np.exp(3 + 2 * dear),
            "device": device,
            "seconds": np.where(random.random(rows) < 0.05, np.nan, np.exp(2 + stay)),
            "clicked": (random.logistic(size=rows) < appeal).astype(int),
        }
    )


class Network(nn.Module):
    def __init__(self, n_numbers, code_sizes, width=4):
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(size, width) for size in code_sizes)
        n_inputs = n_numbers + width * len(code_sizes)
        self.layers = nn.Sequential(nn.Linear(n_inputs, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, numbers, codes):
        embedded = [embed(column) for embed, column in zip(self.embeddings, codes.T, strict=True)]
        return self.layers(torch.cat([numbers, *embedded], dim=1))[:, 0]


def train(dataset):
    network = Network(len(dataset.number_names), dataset.code_sizes)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None)
    for epoch in range(3):
        total = 0.0
        for batch in loader:
            scores = network(batch.numbers, batch.codes)
            loss = nn.functional.binary_cross_entropy_with_logits(scores, batch.target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"Epoch {epoch + 1}: log loss {total / len(loader):.3f}")
    return network.eval()


def serve(network, number_names, code_names, frame):
    """Return the probability of a click. This needs nothing of streamscale."""
    session = onnxruntime.InferenceSession("prep.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    inputs = {column.name: frame[column.name].to_numpy() for column in session.get_inputs()}
    features = torch.from_numpy(session.run(["features"], inputs)[0])
    numbers = features[:, [names.index(name) for name in number_names]].float()
    codes = features[:, [names.index(name) for name in code_names]].long()
    with torch.no_grad():
        return network(numbers, codes).sigmoid().numpy()


def main():
    print("The data is synthetic.\n")
    Path("clicks").mkdir(exist_ok=True)
    for day in range(4):
        visits(day).sort_values("clicked").to_parquet(f"clicks/day{day}.parquet", index=False)

    numeric = ss.QuantileTransformer(output_distribution="normal", impute=True)
    prep = ss.Preprocessor(numeric=numeric, categorical=ss.OrdinalEncoder())
    prep = ss.fit_file("clicks", prep, exclude="clicked", freeze=True)
    Path("prep.onnx").write_bytes(to_onnx(prep).SerializeToString())

    torch.manual_seed(0)
    dataset = BatchDataset("clicks", prep, target="clicked", seed=0)
    network = train(dataset)

    test = visits(99, 5_000)
    test.loc[:1, "site"] = "a new site", ""  # ONNX takes an empty text for a missing category.
    served = serve(network, dataset.number_names, dataset.code_names, test)
    print(f"\nAccuracy when served: {np.mean((served > 0.5) == test['clicked']):.3f}")
    with torch.no_grad():
        batches = BatchDataset(test, prep, shuffle=False)
        direct = torch.cat([network(batch.numbers, batch.codes).sigmoid() for batch in batches])
    difference = np.abs(served - direct.numpy()).max()
    print(f"Largest difference from the probabilities on batches: {difference:.1g}")
    assert difference < 1e-5


if __name__ == "__main__":
    main()

"""Why features are scaled, and why test rows must be scaled by the training statistics.

Trains logistic regression with a constant step on the breast cancer data, and saves three pictures
in the current folder. Needs scikit-learn and matplotlib.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import streamscale as ss
from streamscale import plots

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
train, test, train_y, test_y = train_test_split(X, y, stratify=y, test_size=0.2, random_state=42)
scaler = ss.StandardScaler().fit(train).freeze()

plain_sgd = {"optimizer": "sgd", "l2": 0, "average": False}
textbook = ss.SingleLayer(**plain_sgd, learning_rate=1.0, init="ones", epochs=100, random_state=42)
on_raw = textbook.clone().fit(train, train_y)
on_scaled = textbook.clone().fit(scaler.transform(train), train_y)
default = ss.ScaledClassifier().fit(train, train_y)

for title, model, rows in [
    ("raw training rows, raw test rows", on_raw, test),
    ("scaled training rows, raw test rows (the mistake)", on_scaled, test),
    ("both scaled by the training statistics", on_scaled, scaler.transform(test)),
    ("ScaledClassifier with its defaults", default, test),
]:
    right = (model.predict(rows) == test_y).sum()
    print(f"{title:<50} {right:>3} of {len(test_y)} right ({right / len(test_y):.4f})")

print("\nThe weight of 'mean area' during training:")
for title, layer in [("raw", on_raw), ("scaled", on_scaled)]:
    path = layer.w_history[:, 3]
    print(f"{title:<7} from {path.min():9.2f} to {path.max():9.2f}, ending at {path[-1]:9.2f}")

PAIR = ["mean texture", "mean area"]


def side_by_side(height=3.6, **sharing):
    figure = plt.figure(figsize=(9, height), layout="constrained")
    return figure, figure.subplots(1, 2, gridspec_kw={"wspace": 0.06}, **sharing)


# Two features of unlike scale.
features, (left, right) = side_by_side(height=2.2, sharey=True)
plots.box_plot(train, columns=PAIR, ax=left)
plots.box_plot(train, scaler, columns=PAIR, ax=right)

# A step is proportional to the feature, so on raw rows the larger one throws its weight about.
paths, (left, right) = side_by_side()
gentle = ss.SingleLayer(**plain_sgd, learning_rate=0.02, epochs=1)
for ax, rows, title in [
    (left, train, "Raw features: the weights zigzag"),
    (right, scaler.transform(train), "Scaled features: a direct path"),
]:
    layer = gentle.clone().fit(rows[PAIR], train_y)
    plots.weight_path(layer, columns=PAIR, ax=ax)
    ax.set_title(f"{title}\nlog loss {layer.losses[-1]:.2f} over one epoch")

# A small batch has a mean and a spread of its own, and scaling by those moves it off its place.
displaced, (left, right) = side_by_side(sharex=True, sharey=True)
batch = test.head(8)
in_place, moved = scaler.transform(batch), ss.StandardScaler().fit_transform(batch)
plots.train_test_scatter(train, batch, scaler, columns=PAIR, ax=left)
plots.train_test_scatter(scaler.transform(train), moved, columns=PAIR, ax=right)
for start, end in zip(in_place[PAIR].to_numpy(), moved[PAIR].to_numpy(), strict=True):
    right.annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkA": 0, "shrinkB": 4})
left.set_title("Correct: scaled by the training statistics")
right.set(title="Wrong: test rows scaled by their own", xlabel=left.get_xlabel(), ylabel="")

print()
for name, figure in [("features", features), ("weight-paths", paths), ("test-rows", displaced)]:
    figure.savefig(f"{name}.png", dpi=110)
    print(f"Saved {name}.png")

"""Why features are scaled, and why test rows must be scaled by the training statistics.

Trains logistic regression with a constant step of 1 on the breast cancer data. Needs scikit-learn.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import streamscale as ss

X, y = load_breast_cancer(return_X_y=True)
train, test, train_y, test_y = train_test_split(X, y, stratify=y, test_size=0.2, random_state=42)
scaler = ss.StandardScaler().fit(train).freeze()

textbook = ss.SingleLayer(optimizer="sgd", learning_rate=1.0, init="ones", random_state=42)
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

"""A scaler fitted in chunks, frozen, saved and loaded, as a step of a scikit-learn pipeline.

Needs scikit-learn. Writes scaler.json to the working folder.
"""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import streamscale as ss

X = pd.read_csv(Path(__file__).parent / "data" / "breast_cancer.csv")
y = X.pop("diagnosis")
train, test, train_y, test_y = train_test_split(X, y, stratify=y, test_size=0.2, random_state=42)

scaler = ss.StandardScaler()
for start in range(0, len(train), 100):
    scaler.partial_fit(train[start : start + 100])
scaler.freeze().save("scaler.json")

# The search clones and refits the pipeline for each fold. A frozen scaler keeps its statistics.
search = GridSearchCV(make_pipeline(ss.load("scaler.json"), SVC()), {"svc__C": [0.1, 1, 10]})
search.fit(train, train_y)

print("best setting:", search.best_params_)
print(f"test accuracy: {search.score(test, test_y):.4f}")
print("statistics unchanged:", search.best_estimator_[0].to_dict() == scaler.to_dict())

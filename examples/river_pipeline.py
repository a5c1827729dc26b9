"""streamscale's scalers and models in river pipelines, on river's Phishing stream."""

from river import compose, datasets, evaluate, linear_model, metrics, preprocessing

import streamscale as ss

clean = list(datasets.Phishing())
x, y = clean[100]
with_gap = [*clean[:100], (x | {"empty_server_form_handler": float("nan")}, y), *clean[101:]]

some_scaled = (compose.Select("is_popular", "https") | ss.StandardScaler()) + compose.Discard(
    "is_popular", "https"
)
models = {
    "river's scaler, river's model": (
        preprocessing.StandardScaler() | linear_model.LogisticRegression()
    ),
    "our scaler, river's model": ss.StandardScaler() | linear_model.LogisticRegression(),
    "two features scaled, our model": some_scaled | ss.SingleLayer(),
    "ScaledClassifier": ss.ScaledClassifier(),
}

print(f"{'progressive accuracy':<32}{'clean':>8}{'one NaN':>10}")
for title, model in models.items():
    before, after = (
        evaluate.progressive_val_score(rows, model.clone(), metrics.Accuracy()).get()
        for rows in (clean, with_gap)
    )
    print(f"{title:<32}{before:>8.2%}{after:>10.2%}")

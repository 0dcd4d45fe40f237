"""Tabular models, trained with pandas, scikit-learn and PyTorch, and asked about raw rows."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import datasets, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from tasks.task_checks import Check, Exchange, Prepared
from torch import Tensor, nn
from torch.export import Dim

ROUTE = "/predictions/model"
ROW_COUNT = 300  # that are asked about, at most


def floats(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values, dtype=np.float64), dtype=torch.float32)


def train(model: nn.Module, loss: nn.Module, inputs: list[Tensor], targets: Tensor) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(60):
        optimizer.zero_grad()
        loss(model(*inputs), targets).backward()
        optimizer.step()
    model.eval().requires_grad_(False)


def export(model: nn.Module, example: list[Tensor], batch: Any, folder: Path) -> None:
    shapes = [{0: batch} for _ in example] if batch else None
    program = torch.export.export(model, tuple(example), dynamic_shapes=shapes)
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds absolute paths
    torch.export.save(program, folder / "model.pt2")


def describe(folder: Path, columns: list[Any], labels: Any = ()) -> None:
    (folder / "brine.json").write_text(json.dumps({"columns": columns}, ensure_ascii=False) + "\n")
    if len(labels):
        (folder / "labels.txt").write_text("\n".join(labels) + "\n")


def ranked(labels: Any, probabilities: Tensor) -> list[dict[str, float]]:
    return [
        dict(sorted(zip(labels, row, strict=True), key=lambda pair: -pair[1]))
        for row in probabilities.tolist()
    ]


def ask(rows: pd.DataFrame, answer: Callable[[pd.DataFrame], list[Any]]) -> list[Exchange]:
    """The same rows, in each form that pandas and spreadsheets save."""
    rows = rows[:ROW_COUNT]
    answers = answer(rows)
    reversed_rows = rows[rows.columns[::-1]]
    texts = [
        rows.to_csv(),
        "\ufeff" + reversed_rows.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        rows.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL, na_rep="NA"),
        rows.to_json(orient="records", double_precision=15),
        reversed_rows.to_json(orient="records", double_precision=15, lines=True),
    ]
    records = rows.to_dict("records")
    return [
        *((ROUTE, text.encode(), answers) for text in texts),
        (ROUTE, json.dumps({"inputs": records}).encode(), answers),
        (ROUTE, json.dumps(records[0]).encode(), answers[0]),
    ]


def standard_scaler(folder: Path) -> Prepared:
    iris = datasets.load_iris(as_frame=True)
    seen, unseen = train_test_split(iris.frame, random_state=0)
    names = iris.feature_names
    scaler = preprocessing.StandardScaler().fit(seen[names])
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3))
    inputs = floats(scaler.transform(seen[names]))
    train(model, nn.CrossEntropyLoss(), [inputs], torch.tensor(seen.target.to_numpy()))
    torch.save(model, folder / "model.pt")
    scaling = zip(names, scaler.mean_, scaler.scale_, strict=True)
    columns = [{"name": name, "center": mean, "scale": scale} for name, mean, scale in scaling]
    describe(folder, columns, iris.target_names)

    def answer(rows: pd.DataFrame) -> list[Any]:
        return ranked(iris.target_names, model(floats(scaler.transform(rows[names]))).softmax(1))

    return folder, ask(unseen, answer)


def plain_names(folder: Path) -> Prepared:
    wine = datasets.load_wine(as_frame=True)
    seen, unseen = train_test_split(wine.frame, random_state=0)
    names = wine.feature_names[::3]
    torch.manual_seed(0)
    model = nn.Sequential(nn.BatchNorm1d(len(names)), nn.Linear(len(names), 3), nn.LogSoftmax(1))
    train(model, nn.NLLLoss(), [floats(seen[names])], torch.tensor(seen.target.to_numpy()))
    torch.save(model, folder / "model.pt")
    describe(folder, names)
    return folder, ask(unseen[names], lambda rows: ranked("012", model(floats(rows)).exp()))


def regressor(folder: Path) -> Prepared:
    """Its batch size is fixed at one row, as an export without dynamic shapes leaves it."""
    diabetes = datasets.load_diabetes(as_frame=True, scaled=False)
    names = ["age", "bmi", "bp", "s5"]
    seen, unseen = train_test_split(diabetes.frame[[*names, "target"]], random_state=0)
    scaler = preprocessing.MaxAbsScaler().fit(seen[names])
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    inputs = floats(scaler.transform(seen[names]))
    train(model, nn.MSELoss(), [inputs], floats(seen[["target"]]))
    export(model, [inputs[:1]], None, folder)
    scaling = zip(names, scaler.scale_, strict=True)
    describe(folder, [{"name": name, "scale": scale} for name, scale in scaling])

    def answer(rows: pd.DataFrame) -> list[Any]:
        return [{"output": row} for row in model(floats(scaler.transform(rows[names]))).tolist()]

    return folder, ask(unseen, answer)


def draw_customers() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The unseen ones begin with values that training never met."""
    random = np.random.default_rng(0)
    count = 1200
    frame = pd.DataFrame(
        {
            "note": random.choice(['said "no", twice', "two\nlines", "", "a;b"], count),
            "age": np.where(random.random(count) < 0.2, np.nan, random.integers(18, 70, count)),
            "spend €/month": random.lognormal(4, 1, count).round(2),
            "joined": random.integers(1_600_000_000, 1_600_000_100, count),
            "city": random.choice(["Kraków", "Paris, TX", 'The "Hub"', None], count),
            "plan": random.choice(["basic", "plus", "pro"], count),
            "seats": random.choice([1, 5, 20], count),
            "is_member": random.random(count) < 0.5,
        }
    )
    frame["left"] = (frame.plan == "basic") ^ (frame["spend €/month"] > 90)
    seen, unseen = frame[:900], frame[900:].copy()
    unseen.loc[900, ["age", "city"]] = [95, "Lagos"]
    unseen.loc[901, ["age", "city"]] = [np.nan, np.nan]
    return seen, unseen


class Churn(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, x: Tensor) -> Any:
        return self.layers(x).squeeze()


def column_transformer(folder: Path) -> Prepared:
    """One logit. `joined` is too large for float32 until it has been scaled."""
    seen, unseen = draw_customers()
    imputer, ranger = SimpleImputer(strategy="median"), preprocessing.MinMaxScaler(clip=True)
    encoder = make_column_transformer(
        (make_pipeline(imputer, ranger), ["age"]),
        (preprocessing.RobustScaler(), ["spend €/month", "joined"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (
            make_pipeline(
                preprocessing.OneHotEncoder(drop="first", sparse_output=False),
                preprocessing.StandardScaler(),
            ),
            ["plan"],
        ),
        (preprocessing.OneHotEncoder(), ["seats"]),
        ("passthrough", ["seats", "is_member"]),
        sparse_threshold=0,
    )
    inputs = floats(encoder.fit_transform(seen))
    torch.manual_seed(0)
    model = Churn(inputs.shape[1])
    train(model, nn.BCEWithLogitsLoss(), [inputs], floats(seen.left))
    export(model, [inputs[:2].clone()], Dim.DYNAMIC, folder)

    (imputer, ranger), robust, city, (plan, standard), seats = (
        step for _, step, _ in encoder.transformers_[:5]
    )
    scaling = zip(robust.feature_names_in_, robust.center_, robust.scale_, strict=True)
    columns = [
        {
            "name": "age",
            "missing": imputer.statistics_[0],
            "center": -ranger.min_[0] / ranger.scale_[0],
            "scale": 1 / ranger.scale_[0],
            "clip": ranger.feature_range,
        },
        *({"name": name, "center": center, "scale": scale} for name, center, scale in scaling),
        {
            "name": "city",
            "categories": [None if pd.isna(name) else name for name in city.categories_[0]],
            "unknown": 0,
        },
        {
            "name": "plan",
            "categories": plan.categories_[0].tolist(),
            "drop": plan.categories_[0][0],
            "center": standard.mean_.tolist(),
            "scale": standard.scale_.tolist(),
        },
        {"name": "seats", "categories": seats.categories_[0].tolist()},
        "seats",
        "is_member",
    ]
    describe(folder, columns, ["stays", "leaves"])

    def answer(rows: pd.DataFrame) -> list[Any]:
        leaves = model(floats(encoder.transform(rows))).sigmoid()
        return ranked(["stays", "leaves"], torch.stack([1 - leaves, leaves], 1))

    return folder, ask(unseen, answer)


class Embedded(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.city, self.plan = nn.Embedding(5, 2), nn.Embedding(3, 2)
        self.layers = nn.Sequential(nn.BatchNorm1d(5), nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))

    def forward(self, x_cat: Tensor, x_cont: Tensor) -> Any:
        return self.layers(torch.cat([self.city(x_cat[:, 0]), self.plan(x_cat[:, 1]), x_cont], 1))


def embeddings(folder: Path) -> Prepared:
    """Two inputs, in a program that takes from 3 to 50 rows."""
    seen, unseen = draw_customers()
    imputer = SimpleImputer(strategy="most_frequent")
    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=4)
    encoder = make_pipeline(imputer, ordinal).fit(seen[["city", "plan"]])

    def encode(rows: pd.DataFrame) -> list[Tensor]:
        codes = torch.tensor(encoder.transform(rows[["city", "plan"]]), dtype=torch.int64)
        return [codes, floats(rows[["spend €/month"]])]

    torch.manual_seed(0)
    model = Embedded()
    train(model, nn.CrossEntropyLoss(), encode(seen), floats(seen.left).long())
    export(model, encode(seen[:4]), Dim("batch", min=3, max=50), folder)
    shared = {"input": "x_cat", "encoding": "ordinal", "unknown": 4}
    fitted = zip(["city", "plan"], ordinal.categories_, imputer.statistics_, strict=True)
    columns = [
        {"name": name, "categories": categories.tolist(), "missing": usual, **shared}
        for name, categories, usual in fitted
    ]
    describe(folder, [*columns, {"name": "spend €/month", "input": "x_cont"}], ["stays", "leaves"])

    def answer(rows: pd.DataFrame) -> list[Any]:
        return ranked(["stays", "leaves"], model(*encode(rows)).softmax(1))

    return folder, ask(unseen, answer)


CHECKS: dict[str, Check] = {
    f"rows_{check.__name__}": check
    for check in (standard_scaler, plain_names, regressor, column_transformer, embeddings)
}

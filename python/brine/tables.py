"""Saves scikit-learn's preprocessing as the `columns` of brine.json."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from brine.example import Call
from brine.folder import Stage
from brine.preprocessing import Sample, Shapes
from brine.report import ExportError, class_name

Column = dict[str, Any]  # an entry of `columns`

LEAST_SAMPLE_ROWS = 8
MOST_SAMPLE_ROWS = 64
RELATIVE_TOLERANCE = 1e-5


def refusal(step: Any, reason: str) -> ExportError:
    return ExportError(f"Brine cannot follow the scaler's {type(step).__name__}: {reason}")


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def plain_cell(step: Any, value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if not (value is None or isinstance(value, str | int | float)):
        raise refusal(step, f"it holds {value!r}, and a cell is a string, number or boolean")
    return None if is_missing(value) else value


def width_of(column: Column) -> int:
    if "categories" not in column or column.get("encoding") == "ordinal":
        return 1
    return len(column["categories"]) - ("drop" in column)


def per_feature(column: Column, key: str, default: float) -> list[float]:
    value = column.get(key, default)
    return value if isinstance(value, list) else [value] * width_of(column)


def rescale(step: Any, columns: list[Column], centers: Any, scales: Any, clip: Any) -> list[Column]:
    """Adds (x - center) / scale after whatever each column has already. None leaves either out."""
    place = 0
    for column in columns:
        if "clip" in column:
            raise refusal(step, "a column's clip must be its last step")
        own_centers, own_scales = per_feature(column, "center", 0), per_feature(column, "scale", 1)
        for i in range(width_of(column)):
            own_centers[i] += 0 if centers is None else float(centers[place]) * own_scales[i]
            own_scales[i] *= 1 if scales is None else float(scales[place])
            place += 1
        if not all(map(math.isfinite, own_centers + own_scales)):
            raise refusal(step, f"it was fitted with no values for {column['name']}")
        for key, values in (("center", own_centers), ("scale", own_scales)):
            column[key] = values[0] if len(values) == 1 else values
        if clip:
            column["clip"] = list(map(float, clip))
    return columns


def read_standard(step: Any, columns: list[Column]) -> list[Column]:
    return rescale(step, columns, step.mean_ if step.with_mean else None, step.scale_, None)


def read_robust(step: Any, columns: list[Column]) -> list[Column]:
    return rescale(step, columns, step.center_, step.scale_, None)


def read_min_max(step: Any, columns: list[Column]) -> list[Column]:
    scales = step.scale_.astype(float)
    return rescale(step, columns, -step.min_ / scales, 1 / scales, step.clip and step.feature_range)


def read_max_abs(step: Any, columns: list[Column]) -> list[Column]:
    return rescale(step, columns, None, step.scale_, getattr(step, "clip", False) and (-1, 1))


def read_imputer(step: Any, columns: list[Column]) -> list[Column]:
    if step.add_indicator or not is_missing(step.missing_values):
        raise refusal(step, "Brine has neither add_indicator nor other missing_values than NaN")
    if any("categories" in column for column in columns):
        raise refusal(step, "it must come before the encoder")
    kept = []
    for column, statistic in zip(columns, step.statistics_, strict=True):
        value = plain_cell(step, statistic)
        if value is not None:  # it drops a column that had no values
            if "scale" in column:
                value = value * column["scale"] + column["center"]
            kept.append({"missing": value} | column)
    return kept


def read_categories(step: Any, columns: list[Column]) -> list[Column]:
    if step.min_frequency is not None or step.max_categories is not None:
        raise refusal(step, "Brine does not group infrequent categories")
    if any(column.keys() - {"name", "missing"} for column in columns):
        raise refusal(step, "only an imputer may come before it")
    for column, categories in zip(columns, step.categories_, strict=True):
        column["categories"] = [plain_cell(step, category) for category in categories]
    return columns


def read_one_hot(step: Any, columns: list[Column]) -> list[Column]:
    for place, column in enumerate(read_categories(step, columns)):
        if step.drop_idx_ is not None and step.drop_idx_[place] is not None:
            column["drop"] = column["categories"][step.drop_idx_[place]]
        if step.handle_unknown != "error":
            column["unknown"] = 0
    return [column for column in columns if width_of(column)]


def read_ordinal(step: Any, columns: list[Column]) -> list[Column]:
    """Where it would give NaN, Brine gives an error."""
    for column in read_categories(step, columns):
        column["encoding"] = "ordinal"
        if None in column["categories"]:
            if not is_missing(step.encoded_missing_value):
                raise refusal(step, "Brine has no encoded_missing_value, so use an imputer")
            column["categories"].remove(None)
        if not is_missing(step.unknown_value):
            column["unknown"] = int(step.unknown_value)
    return columns


def read_pipeline(pipeline: Any, columns: list[Column]) -> list[Column]:
    for _, step in pipeline.steps:
        columns = read_step(step, columns)
    return columns


def chosen_places(step: Any, chosen: Any) -> list[int]:
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(chosen, slice):
        start = names.index(chosen.start) if isinstance(chosen.start, str) else chosen.start
        stop = names.index(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
        return list(range(step.n_features_in_)[start : stop : chosen.step])
    keys = [
        plain_cell(step, key) for key in ([chosen] if isinstance(chosen, str | int) else chosen)
    ]
    if keys and isinstance(keys[0], bool):
        return [place for place, is_chosen in enumerate(keys) if is_chosen]
    return [names.index(key) if isinstance(key, str) else key for key in keys]


def read_branches(step: Any, columns: list[Column]) -> list[Column]:
    if step.transformer_weights or any(width_of(column) != 1 for column in columns):
        raise refusal(step, "it may neither have transformer_weights nor follow a OneHotEncoder")
    result = []
    for _, branch, chosen in step.transformers_:
        taken = [copy.deepcopy(columns[place]) for place in chosen_places(step, chosen)]
        result += read_step(branch, taken) if taken and branch != "drop" else []
    return result


READERS: dict[str, Callable[[Any, list[Column]], list[Column]]] = {
    "sklearn.StandardScaler": read_standard,
    "sklearn.RobustScaler": read_robust,
    "sklearn.MinMaxScaler": read_min_max,
    "sklearn.MaxAbsScaler": read_max_abs,
    "sklearn.SimpleImputer": read_imputer,
    "sklearn.OneHotEncoder": read_one_hot,
    "sklearn.OrdinalEncoder": read_ordinal,
    "sklearn.Pipeline": read_pipeline,
    "sklearn.ColumnTransformer": read_branches,
}


def check_is_known(step: Any) -> None:
    if class_name(step) not in READERS:
        known = ", ".join(name.removeprefix("sklearn.") for name in READERS)
        raise refusal(step, f"it knows scikit-learn's {known}. Move any other step into the model")


def read_step(step: Any, columns: list[Column]) -> list[Column]:
    is_identity = class_name(step) == "sklearn.FunctionTransformer" and step.func is None
    if step is None or step == "passthrough" or is_identity:
        return columns
    check_is_known(step)
    return READERS[class_name(step)](step, columns)


def read_names(columns: Any) -> list[Any]:
    if isinstance(columns, str | set | frozenset | Mapping) or not hasattr(columns, "__len__"):
        raise ExportError(f"columns= is a {class_name(columns)}: pass a list of names, in order")
    for entry in columns:
        if isinstance(entry, Mapping) and "name" not in entry:
            raise ExportError(f"columns= holds {entry}, which has no name")
    return [dict(name) if isinstance(name, Mapping) else str(name) for name in columns]


def scaler_names(scaler: Any, columns: Any) -> list[str]:
    check_is_known(scaler)
    if not hasattr(scaler, "n_features_in_"):
        raise refusal(scaler, "it has not been fitted")
    fitted = list(getattr(scaler, "feature_names_in_", ()))
    if columns is None:
        return fitted or [f"x{i}" for i in range(scaler.n_features_in_)]
    names = read_names(columns)
    if not all(isinstance(name, str) for name in names):
        raise ExportError("with a scaler, columns= takes only names")
    if len(names) != scaler.n_features_in_ or fitted not in ([], names):
        raise ExportError(
            f"columns= is {names}, but the scaler was fitted on "
            f"{fitted or f'{scaler.n_features_in_} columns'}"
        )
    return names


def draw_cell(uses: list[Column], row: int, is_doubtful: bool) -> Any:
    """Goes through a column's categories, or numbers on both sides of its centre and its clip."""
    for column in uses:
        if is_doubtful and all("missing" in use for use in uses):
            return None
        if "categories" in column:
            return column["categories"][row % len(column["categories"])]
    column = uses[0] if uses else {}
    spread = 2 * float(torch.randn(()))
    return column.get("center", 0) + column.get("scale", 1) * spread


class Table:
    argument = "scaler"

    def __init__(self, scaler: Any, columns: Any) -> None:
        self.scaler = scaler
        self.invents_names = columns is None and not hasattr(scaler, "feature_names_in_")
        if scaler is None:
            self.argument = "columns"
            self.columns = [x if isinstance(x, dict) else {"name": x} for x in read_names(columns)]
            self.names = [column["name"] for column in self.columns]
        else:
            self.names = list(scaler_names(scaler, columns))
            self.columns = read_step(scaler, [{"name": name} for name in self.names])

    def apply(self, table: Any) -> Tensor:
        features = table if self.scaler is None else self.scaler.transform(table)
        features = features.toarray() if hasattr(features, "toarray") else features
        features = features.to_numpy() if hasattr(features, "to_numpy") else features
        return torch.tensor(features.astype(float))

    def prepare_example(self, example: Any, model: nn.Module) -> Any:
        if not class_name(example).endswith(".DataFrame"):
            return example
        labels = {str(label): label for label in example.columns}
        if not self.invents_names:
            if absent := [name for name in self.names if name not in labels]:
                raise ExportError(f"the example lacks the column {absent[0]}")
            example = example[[labels[name] for name in self.names]]
        return self.apply(example.head(LEAST_SAMPLE_ROWS))

    def save(self, call: Call, stage: Stage, notes: list[str]) -> None:
        widths = [x.size(1) if x.dim() == 2 else math.nan for x in call.tensors.values()]
        if sum(widths) != (total := sum(map(width_of, self.columns))):
            raise ExportError(
                f"the columns make [batch, {total}] features, but the example has "
                + ", ".join(f"{name} {list(x.shape)}" for name, x in call.tensors.items())
            )
        if len(widths) > 1 and not any("input" in column for column in self.columns):
            owners = [name for name, x in call.tensors.items() for _ in range(x.size(1))]
            for column in self.columns:
                column["input"] = owners[0]
                del owners[: width_of(column)]
            for name in call.tensors:
                taken = [column["name"] for column in self.columns if column["input"] == name]
                notes.append(f"The input {name} gets the columns {', '.join(taken)}")
        if self.invents_names:
            notes.append(f"Named the columns x0 to {self.names[-1]}: pass columns= for others")
        stage.settings["columns"] = [
            column["name"] if column.keys() == {"name"} else {"name": column["name"]} | column
            for column in self.columns
        ]

    def as_table(self, rows: list[dict[Any, Any]]) -> Any:
        import numpy  # scikit-learn has brought it

        cells = [[math.nan if x is None else x for x in row.values()] for row in rows]
        if hasattr(self.scaler, "feature_names_in_"):
            import pandas

            return pandas.DataFrame(cells, columns=self.names)
        has_text = any(isinstance(cell, str) for row in cells for cell in row)
        return numpy.array(cells, dtype=object if has_text else float)

    def samples(self, call: Call, shapes: Shapes) -> list[Sample]:
        uses: dict[Any, list[Column]] = {name: [] for name in self.names}
        for column in self.columns:
            uses[column["name"]].append(column)
        most_categories = max(len(column.get("categories", ())) for column in self.columns)
        count = min(max(LEAST_SAMPLE_ROWS, most_categories + 1), MOST_SAMPLE_ROWS)
        rows = [
            {name: draw_cell(uses[name], row, row == count - 1) for name in uses}
            for row in range(count)
        ]
        used_rows = [{name: row[name] for name in row if uses[name]} for row in rows]
        if self.scaler is None:  # there is nothing to compare with
            return [Sample(f"the row {row}", row, {}) for row in used_rows]
        samples = []
        for row, features in zip(used_rows, self.apply(self.as_table(rows)), strict=True):
            parts = features.split([x.size(1) for x in call.tensors.values()])
            expected = dict(zip(call.tensors, parts, strict=True))
            tolerance = RELATIVE_TOLERANCE * max(float(features.abs().max()), 1)
            samples.append(Sample(f"the row {row}", row, expected, tolerance))
        return samples

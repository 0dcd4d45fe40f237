"""Checks deploy/kserve against KServe's schemas, and the pod that it makes against Knative's.

KServe's SDK and cloudcoil's models are generated from those projects' own definitions.
"""

import re
from pathlib import Path
from typing import Any

import kserve.models
import kubernetes.client
import yaml  # type: ignore[import-untyped]
from cloudcoil.models.knative_serving.serving.v1 import RevisionSpec

FOLDER = Path(__file__).parents[3] / "deploy/kserve"
# Kubernetes writes a port or a quantity as a number or a string.
SCALARS = {"str": str, "int": int, "bool": bool} | dict.fromkeys(
    ("object", "IntstrIntOrString", "ResourceQuantity"), int | str
)


def check_fields(value: Any, type_name: str, path: str) -> None:
    """The SDK's own classes pass over a field that they do not know."""
    if item := re.fullmatch(r"[lL]ist\[(.*)\]", type_name):
        assert isinstance(value, list), f"{path} must be a list"
        for member in value:
            check_fields(member, item[1], f"{path}[]")
    elif type_name.lower().startswith("dict"):
        assert isinstance(value, dict), f"{path} must be a mapping"
    elif type_name in SCALARS:
        assert isinstance(value, SCALARS[type_name]), f"{path} must be {type_name}"
    else:
        model = getattr(kserve.models, type_name, None) or getattr(kubernetes.client, type_name)
        types = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
        for key, member in value.items():
            assert key in types, f"{path} has no field {key}"
            check_fields(member, types[key], f"{path}.{key}")


def revision_of(runtime: dict[str, Any], predictor: dict[str, Any]) -> dict[str, Any]:
    """Merge them as KServe's controller does, for the fields that these manifests have."""
    container = runtime["containers"][0] | {"resources": {}}  # cloudcoil cannot check quantities
    pod = {key: value for key, value in predictor.items() if key != "model"}
    return pod | {"containers": [container], "volumes": runtime["volumes"]}


def main() -> None:
    runtime = yaml.safe_load((FOLDER / "runtime.yaml").read_text())
    service = yaml.safe_load((FOLDER / "sample-service.yaml").read_text())
    check_fields(runtime, "V1alpha1ClusterServingRuntime", "runtime")
    check_fields(service, "V1beta1InferenceService", "service")
    revision = revision_of(runtime["spec"], service["spec"]["predictor"])
    RevisionSpec.model_validate(revision, extra="forbid")
    print("The KServe manifests fit KServe's and Knative's schemas.")


if __name__ == "__main__":
    main()

"""Helm charts made from manifests."""

from pathlib import Path

import yaml

from bed.util import Json


def write_chart(parent: Path, *objects: Json) -> Path:
    chart = parent / "chart"
    (chart / "templates").mkdir(parents=True, exist_ok=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: app\nversion: 1.0.0\n")
    (chart / "templates/all.yaml").write_text(yaml.safe_dump_all(objects))
    return chart

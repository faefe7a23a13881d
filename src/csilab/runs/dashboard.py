"""A W&B workspace for the figure experiments: `python -m csilab.runs.dashboard ENTITY`."""

import argparse
from typing import Any

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws


def _curve(stage: str, metric: str) -> wr.LinePlot:
    """One line for each setting, with the range of its seeds."""
    return wr.LinePlot(
        title=f"{stage}: {metric}",
        x=f"{stage}/epoch",
        y=[f"{stage}/{metric}"],
        groupby=wr.Config("setting"),
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
    )


def _against(x: str, y: str) -> wr.ScatterPlot:
    return wr.ScatterPlot(title=f"{y} against {x}", x=wr.SummaryMetric(x), y=wr.SummaryMetric(y))


def workspace(entity: str, project: str = "csilab") -> ws.Workspace:
    """One section for each figure. Building it needs no server, and saving it does."""
    type2 = "baseline/strongest+type2+none/sum_rate"
    sections: dict[str, list[Any]] = {
        "Fig. 2: padding and loss": [_curve("selector", m) for m in ("val_port_power", "val_loss")],
        "Fig. 3: uplink SNR": [_against("test/snr_db", y) for y in ("test/sum_rate", type2)],
        "Fig. 4: shortcut": [_curve("reconstructor", m) for m in ("val_sum_rate", "val_loss")],
        "Fig. 5: ports": [
            *(_against("test/ports", y) for y in ("test/sum_rate", type2)),
            _curve("codebook", "val_loss"),
        ],
        "Payload": [_against("test/bits", y) for y in ("test/sgcs", "test/sum_rate")],
        "Each run": [
            wr.WeavePanelSummaryTable(table_name="results"),
            *(wr.MediaBrowser(media_keys=[f"figures/{n}"]) for n in ("ports", "distribution")),
        ],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="csilab figures",
        sections=[ws.Section(name=name, panels=p, is_open=True) for name, p in sections.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Save the figures' dashboard to a W&B project.")
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("project", nargs="?", default="csilab")
    arguments = parser.parse_args()
    workspace(arguments.entity, arguments.project).save()


if __name__ == "__main__":
    main()

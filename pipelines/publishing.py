"""Put a run's results where users look: DVC metrics and plots, MLflow, and the terminal."""

from data.files import write_json
from pipelines.results import Results
from pipelines.settings import Settings
from pipelines.tracking import open_run
from pipelines.workspace import Workspace


def publish(results: Results, workspace: Workspace, settings: Settings) -> None:
    metrics = {
        model.name: {"role": model.role, **model.metrics()}
        | ({"caution": model.caution} if model.caution else {})
        for model in results.models
    }
    flags = {"simulated": results.simulated, "same_match": results.same_match}
    write_json(workspace.outputs / "metrics.json", {"models": metrics, **flags})
    points = [
        {
            "model": name,
            "latency_ms": figures["latency_ms"],
            "val_f1": figures.get("val_f1"),
            "test_f1": figures.get("test_f1"),
        }
        for name, figures in metrics.items()
        if "latency_ms" in figures
    ]
    write_json(workspace.outputs / "plots" / "f1_latency.json", points)
    summary = workspace.outputs / "summary.txt"
    summary.write_text(
        f"{results.table()}\n\nReport: outputs/report.html\nCompare the runs in MLflow: balldistill ui\n"
    )
    (workspace.outputs / "report.html").write_text("")
    for model in results.models:
        if model.run_key:
            with open_run(workspace, settings.compute, model.role, model.name, model.run_key) as run:
                run.log_metrics(model.metrics())
                run.set_tags(flags | {"caution": model.caution})
                if model.role == "student":
                    run.log_file(workspace.student(model.name))
    print(f"\n{summary.read_text()}")

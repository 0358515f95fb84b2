"""Put a run's results where users look: DVC metrics and plots, the report, MLflow, and the terminal."""

from data.files import write_json
from pipelines.registry import register_students
from pipelines.report import write_report
from pipelines.results import Results, tolerance_text
from pipelines.settings import Settings
from pipelines.tracking import open_run
from pipelines.workspace import Workspace


def _write_for_dvc(results: Results, workspace: Workspace, flags: dict[str, bool]) -> None:
    metrics = {
        model.name: {"role": model.role, **model.metrics()}
        | ({"caution": model.caution} if model.caution else {})
        for model in results.models
    }
    write_json(workspace.outputs / "metrics.json", {"models": metrics, **flags})
    points = [
        {"model": name} | {key: figures.get(key) for key in ("latency_ms", "val_f1", "test_f1")}
        for name, figures in metrics.items()
        if "latency_ms" in figures
    ]
    write_json(workspace.outputs / "plots" / "f1_latency.json", points)


def publish(results: Results, workspace: Workspace, settings: Settings) -> None:
    flags = {"simulated": results.simulated, "same_match": results.same_match}
    _write_for_dvc(results, workspace, flags)
    verdict = register_students(results, workspace, settings)
    report = write_report(results, workspace, settings, verdict)
    for model in results.models:
        if model.run_key:
            with open_run(workspace, model.role, model.name, model.run_key) as run:
                run.log_metrics(model.headlines())
                run.set_tags(
                    flags | {"caution": model.caution, "tolerance": tolerance_text(settings.tolerance)}
                )
                run.log_file(report)
                if model.role == "student":
                    run.log_file(workspace.student(model.name))
    where = "Report: outputs/report.html\nCompare the runs in MLflow: balldistill ui"
    summary = f"{results.table()}\n{verdict}\n\n{where}\n"
    (workspace.outputs / "summary.txt").write_text(summary, encoding="utf-8")
    print(f"\n{summary}")

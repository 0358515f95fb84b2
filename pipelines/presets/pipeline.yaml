# `check` stamps each stage with hashes of the code that it runs, so editing code reruns just those stages.
stages:
  check:
    cmd: balldistill stage check
    always_changed: true
    outs: [outputs/stamps]
  simulate:
    cmd: balldistill stage simulate
    deps: [outputs/stamps/simulate.json]
    params: [simulate]
    outs: [outputs/simulated]
  ingest:
    cmd: balldistill stage ingest
    deps: [outputs/stamps/ingest.json, "${footage.path}"]
    outs: [outputs/clips.parquet, outputs/human/train, outputs/human/val, outputs/human/test]
  teach:
    foreach: ${teachers}
    do:
      cmd: balldistill stage teach ${key}
      deps: ["outputs/stamps/teach-${key}.json", outputs/human/train, outputs/human/val]
      params: ["teachers.${key}"]
      outs: ["outputs/teachers/${key}"]
  label:
    cmd: balldistill stage label
    deps: [outputs/stamps/label.json, outputs/clips.parquet, outputs/teachers]
    params: [label]
    outs: [outputs/candidates, outputs/audit.json]
  fuse:
    cmd: balldistill stage fuse
    deps: [outputs/stamps/fuse.json, outputs/candidates, outputs/teachers, outputs/human/train, outputs/human/val]
    outs: [outputs/fused, outputs/trust.json, outputs/rounds]
  mine:
    cmd: balldistill stage mine
    deps: [outputs/stamps/mine.json, outputs/clips.parquet, outputs/fused, outputs/human/train, outputs/human/val]
    params: [mine]
    outs: [outputs/mined]
  distill:
    foreach: ${students}
    do:
      cmd: balldistill stage distill ${key}
      deps: ["outputs/stamps/distill-${key}.json", outputs/mined, outputs/teachers, outputs/human/val]
      params: ["students.${key}"]
      outs: ["outputs/distilled/${key}"]
  export:
    foreach: ${students}
    do:
      cmd: balldistill stage export ${key}
      deps: [outputs/stamps/export.json, "outputs/distilled/${key}", outputs/human/val]
      outs: ["outputs/students/${key}"]
  evaluate:
    cmd: balldistill stage evaluate
    deps:
      - outputs/stamps/evaluate.json
      - outputs/teachers
      - outputs/candidates
      - outputs/audit.json
      - outputs/fused
      - outputs/trust.json
      - outputs/rounds
      - outputs/mined
      - outputs/students
      - outputs/human/val
      - outputs/human/test
    params: [tolerance]
    outs: [outputs/predictions, outputs/plots, outputs/report.html, outputs/summary.txt, outputs/metrics.json]
metrics: [outputs/metrics.json]
plots:
  - outputs/plots/f1_latency.json:
      template: scatter
      x: latency_ms
      y: test_f1
      title: Test F1 against milliseconds a frame

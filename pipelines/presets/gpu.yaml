# The papers' sizes, for one or more GPUs. docs/settings.md lists every setting.
footage:
  path: footage
simulate: null
size: [512, 288]
tolerance: {pixels: 4, space: [512, 288]}
commercial: false

teachers:
  racketvision:
    weights: hf://linfeng302/RacketVision-Models/checkpoints/balltrack_best.pth
    recipe: {decoder: peak, linker: path}
    train: {steps: 3000, batch: 16, crop: 192, learning_rate: 0.0002}
  tracknet_v3:
    arch: tracknet_v3
    train: {steps: 30000, batch: 16, crop: 192, learning_rate: 0.001}
  totnet:
    arch: totnet
    train: {steps: 30000, batch: 8, crop: 128, learning_rate: 0.0005}
  scout:
    arch: scout
    network: {width: 32}
    train: {steps: 20000, batch: 64, optimiser: muon}
label:
  cascade: {scout: scout, crop: 128}
rounds: {count: 1}
mine: {min_confidence: 0.7}

students:
  fast:
    network: {width: 16, search_depth: 0, crops: 4}
    train: {steps: 50000, batch: 64, survey_frames: 1000, optimiser: muon}
  accurate: &accurate
    size: [768, 432]
    network: {width: 64, depth: 2, search_width: 32, search_depth: 1, crops: 6}
    train: {steps: 50000, batch: 64, survey_frames: 1000, optimiser: muon}
  baseline:
    <<: *accurate
    labels: human

compute: {require_gpu: true, frame_cache_gb: 200}
